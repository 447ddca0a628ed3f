#include "cli/run/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/options.h"
#include "base/os.h"
#include "cli/common/cli.h"

enum { ANSWER_SECONDS = 10 };

struct caller {
	int fd;
	struct ucred peer;
};

/* Anybody can read the name that a socket was bound to, so it gets the inbox's only afterwards. */
bool scanner_open(struct scanner *scanner, struct collector *collector, struct gates *gates)
{
	struct sockaddr_un first = { .sun_family = AF_UNIX };
	char *path = scanner->address.sun_path;

	*scanner = (struct scanner){ socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0),
				     .gates = gates, .collector = collector };
	writer_print(first.sun_path, sizeof(first.sun_path), "%s/new", collector->inbox.directory);
	writer_print(path, sizeof(first.sun_path), "%s" INBOX_SCAN_SUFFIX, collector->inbox.path);
	if (!bind(scanner->fd, (struct sockaddr *)&first, sizeof(first)) &&
	    !rename(first.sun_path, path) && !chmod(path, OPTION_COLLECT_MODE) &&
	    !listen(scanner->fd, SOMAXCONN))
		return true;
	cli_fail("cannot make the socket %s: %s", path, strerror(errno));
	scanner_close(scanner);
	return false;
}

static bool answer(const struct caller *caller, uint64_t word)
{
	return send(caller->fd, &word, sizeof(word), MSG_NOSIGNAL) == sizeof(word);
}

static uint64_t run_function(void *context, uint64_t function)
{
	const struct caller *caller = context;
	uint64_t result = 0;

	if (answer(caller, function))
		TEMP_FAILURE_RETRY(recv(caller->fd, &result, sizeof(result), 0));
	return result;
}

/* A process that was killed, or that gave up while the run was stopped, has not kept still. */
static bool still_waits(const struct caller *caller)
{
	return poll(&(struct pollfd){ .fd = caller->fd, .events = POLLIN }, 1, 0) == 0;
}

/* The gates name their stacks before the answer, while /proc still shows where its files are. */
static void serve(struct scanner *scanner, struct caller *caller, struct exit_scan *scan)
{
	struct collector *collector = scanner->collector;
	struct snapshot snapshot = { 0 };
	struct refusal why;

	pthread_mutex_lock(&collector->busy);
	child_begin_tracing(scanner->child);
	bool is_done = scan_at_exit(scan, &snapshot, &why);

	child_end_tracing(scanner->child);
	if (!is_done) {
		scanner->gates->refusal = why;
	} else if (still_waits(caller)) {
		gates_check_scan(scanner->gates, &snapshot, scan);
		if (answer(caller, INBOX_SCANNED))
			collector->visit(&snapshot, ENDING_SCANNED, "", collector->context);
	}
	snapshot_release(&snapshot);
	pthread_mutex_unlock(&collector->busy);
}

static void *serve_all(void *context)
{
	struct scanner *scanner = context;
	struct caller caller;

	while ((caller.fd = accept4(scanner->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
		struct timeval limit = { .tv_sec = ANSWER_SECONDS };

		setsockopt(caller.fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
		getsockopt(caller.fd, SOL_SOCKET, SO_PEERCRED, &caller.peer,
			   &(socklen_t){ sizeof(caller.peer) });
		struct exit_scan scan = { caller.peer.pid,
					  .suppressions = &scanner->gates->suppressions,
					  .wants_live = scanner->gates->of[GATE_LIVE].is_set,
					  .harmless_bytes = scanner->gates->harmless_bytes,
					  .run_function = run_function,
					  .context = &caller };

		if (TEMP_FAILURE_RETRY(recv(caller.fd, &scan.call, sizeof(scan.call), 0)) ==
			    sizeof(scan.call) &&
		    still_waits(&caller))
			serve(scanner, &caller, &scan);
		close(caller.fd);
	}
	/* Without its server, nobody must wait for this run. */
	unlink(scanner->address.sun_path);
	return NULL;
}

static void *tick(void *context)
{
	struct scanner *scanner = context;
	struct timespec next;

	do {
		int64_t next_ns =
			os_clock_ns(CLOCK_MONOTONIC) + INBOX_TICK_MS * NS_PER_SECOND / 1000;

		utimensat(AT_FDCWD, scanner->address.sun_path, NULL, 0);
		next = (struct timespec){ next_ns / NS_PER_SECOND, next_ns % NS_PER_SECOND };
	} while (sem_clockwait(&scanner->finishing, CLOCK_MONOTONIC, &next) != 0);
	return NULL;
}

void scanner_start(struct scanner *scanner, struct child *child)
{
	scanner->child = child;
	sem_init(&scanner->finishing, 0, 0);
	if (pthread_create(&scanner->server, NULL, serve_all, scanner) ||
	    pthread_create(&scanner->ticker, NULL, tick, scanner))
		cli_must(NULL);
}

void scanner_close(struct scanner *scanner)
{
	shutdown(scanner->fd, SHUT_RD);
	if (scanner->child) {
		pthread_join(scanner->server, NULL);
		sem_post(&scanner->finishing);
		pthread_join(scanner->ticker, NULL);
	}
	unlink(scanner->address.sun_path);
	close(scanner->fd);
}
