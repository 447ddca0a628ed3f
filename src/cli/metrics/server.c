#include "cli/metrics/server.h"

#include <errno.h>
#include <malloc.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common/cli.h"
#include "cli/metrics/bodies.h"
#include "cli/metrics/connections.h"
#include "cli/metrics/pprof_endpoint.h"

enum { IDLE_SECONDS = 30, LARGE_BLOCK_BYTES = 128 << 10, LAST_PORT = 65535, HOST_BYTES = 64 };

#define LOOPBACK "127.0.0.1"
#define BINARY "application/octet-stream"
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define EXPOSITION_TEXT "text/plain; version=0.0.4; charset=utf-8"

bool server_parse_address(const char *text, struct listen_address *address)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
	int length = colon ? (int)(colon - text) : 0;
	bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
	struct addrinfo *found;
	char host[HOST_BYTES];

	snprintf(host, sizeof(host), "%.*s", length - 2 * bracketed, text + bracketed);
	if (length >= HOST_BYTES || (!bracketed && strchr(host, ':')) || !*port ||
	    port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > LAST_PORT)
		return false;
	if (getaddrinfo(*host && strcmp(host, "localhost") != 0 ? host : LOOPBACK, port, &hints,
			&found) != 0)
		return false;
	memcpy(&address->socket, found->ai_addr, found->ai_addrlen);
	address->length = found->ai_addrlen;
	freeaddrinfo(found);
	return true;
}

struct address_text {
	char text[HOST_BYTES + 16];
};

static struct address_text show_address(const struct listen_address *address)
{
	char host[HOST_BYTES] = "", port[8] = "";
	bool bracketed = address->socket.ss_family == AF_INET6;
	struct address_text shown;

	getnameinfo((const struct sockaddr *)&address->socket, address->length, host, sizeof(host),
		    port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(shown.text, sizeof(shown.text), "%s%s%s:%s", bracketed ? "[" : "", host,
		 bracketed ? "]" : "", port);
	return shown;
}

/* Fills in the port that the kernel chose for port 0. Returns -1 after telling the user why. */
static int open_listener(struct listen_address *address)
{
	struct sockaddr *name = (struct sockaddr *)&address->socket;
	int fd = socket(name->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, name, address->length) == 0 && listen(fd, SOMAXCONN) == 0 &&
	    getsockname(fd, name, &address->length) == 0)
		return fd;
	const char *cause = strerror(errno);

	cli_fail("cannot listen on %s: %s: give --listen another address or port",
		 show_address(address).text, cause);
	if (fd >= 0)
		close(fd);
	return -1;
}

struct server {
	struct scraper *scraper;
	struct bodies bodies;
	struct connections connections;
};

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *type,
			     struct MHD_Response *response)
{
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static struct MHD_Response *message(const char *text)
{
	return cli_must(
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
}

static struct MHD_Response *new_scrape(struct server *server)
{
	char *text = NULL;
	size_t length;
	FILE *out = cli_must(open_memstream(&text, &length));

	scrape_print(server->scraper, out);
	if (ferror(out) || fclose(out) != 0)
		cli_must(NULL);
	return bodies_add(&server->bodies, text, length, true);
}

static enum MHD_Result reply_with_scrape(struct server *server, struct MHD_Connection *connection)
{
	struct MHD_Response *shared = bodies_share_scrape(&server->bodies);

	return reply(connection, MHD_HTTP_OK, EXPOSITION_TEXT,
		     shared ? shared : new_scrape(server));
}

static enum MHD_Result reply_with_profile(struct server *server, struct MHD_Connection *connection,
					  enum stack_figure figure)
{
	const char *pid = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "pid");
	unsigned status = MHD_HTTP_BAD_REQUEST;
	char *text = NULL;
	size_t length;
	FILE *out = cli_must(open_memstream(&text, &length));

	/* Go's own server then gives the change over that time, which a whole profile is not. */
	if (MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds"))
		fputs("The parameter seconds is not served: compare two profiles with -base.\n",
		      out);
	else
		status = pprof_endpoint_write(pid, figure, out);
	if (ferror(out) || fclose(out) != 0)
		cli_must(NULL);
	struct MHD_Response *response = bodies_add(&server->bodies, text, length, false);

	/* pprof shows the text of an error only if this header is there. */
	MHD_add_response_header(response, "X-Go-Pprof", "1");
	return reply(connection, status, status == MHD_HTTP_OK ? BINARY : PLAIN_TEXT, response);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state)
{
	struct server *server = context;

	(void)version, (void)upload, (void)upload_bytes, (void)state;
	connections_note_request(&server->connections, connection);
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
			     message("heapledger answers only GET and HEAD.\n"));
	if (!strcmp(url, "/metrics"))
		return reply_with_scrape(server, connection);
	if (!strcmp(url, "/debug/pprof/heap"))
		return reply_with_profile(server, connection, LIVE_BYTES);
	if (!strcmp(url, "/debug/pprof/allocs"))
		return reply_with_profile(server, connection, ALLOCATED_BYTES);
	return reply(connection, strcmp(url, "/") != 0 ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK,
		     PLAIN_TEXT,
		     message("heapledger's metrics are at /metrics, and its profiles at "
			     "/debug/pprof/heap and /debug/pprof/allocs.\n"));
}

int server_run(const struct listen_address *address, struct scraper *scraper)
{
	struct server server = { .scraper = scraper };
	struct listen_address bound = *address;
	int fd = open_listener(&bound), number;
	sigset_t stops;

	if (fd < 0)
		return STATUS_FAILED;
	/* Left to itself, glibc raises this bound and then keeps the memory of large scrapes. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, NULL);

	/* One thread answers all connections, as targets require. */
	struct MHD_Daemon *daemon =
		MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, answer, &server,
				 MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
				 (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
				 (unsigned)IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
				 connections_notice, &server.connections, MHD_OPTION_END);

	if (!daemon)
		return cli_fail("cannot start the HTTP server: %s", strerror(errno));
	cli_warn("serving http://%s/metrics", show_address(&bound).text);
	sigwait(&stops, &number);
	MHD_stop_daemon(daemon);
	return STATUS_OK;
}
