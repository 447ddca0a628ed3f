#include "cli/metrics/connections.h"

#include <string.h>
#include <sys/socket.h>

static size_t place_of(const struct connections *connections,
		       const struct MHD_Connection *connection)
{
	size_t at = 0;

	while (at < connections->count && connections->open[at].connection != connection)
		at++;
	return at;
}

static void forget(struct connections *connections, size_t at)
{
	if (at < connections->count)
		memmove(&connections->open[at], &connections->open[at + 1],
			(--connections->count - at) * sizeof(struct client));
}

static void close_least_useful(struct connections *connections)
{
	size_t at = 0;

	while (at < connections->count && connections->open[at].has_asked)
		at++;
	if (at == connections->count)
		at = 0;
	const union MHD_ConnectionInfo *info = MHD_get_connection_info(
		connections->open[at].connection, MHD_CONNECTION_INFO_CONNECTION_FD);

	/* The server then sees the end of the stream, and closes the descriptor itself. */
	shutdown(info->connect_fd, SHUT_RDWR);
	forget(connections, at);
}

void connections_notice(void *context, struct MHD_Connection *connection, void **state,
			enum MHD_ConnectionNotificationCode code)
{
	struct connections *connections = context;

	(void)state;
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		forget(connections, place_of(connections, connection));
		return;
	}
	if (connections->count == OPEN_CONNECTIONS)
		close_least_useful(connections);
	connections->open[connections->count++] = (struct client){ connection, false };
}

void connections_note_request(struct connections *connections,
			      const struct MHD_Connection *connection)
{
	size_t at = place_of(connections, connection);

	if (at < connections->count)
		connections->open[at].has_asked = true;
}
