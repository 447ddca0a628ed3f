/* Makes room for each new HTTP client, so that idle connections cannot keep a scrape out. */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

/* The server's own limit is higher, because a connection takes a moment to close. */
enum { OPEN_CONNECTIONS = 128, MAX_CONNECTIONS = OPEN_CONNECTIONS + 32 };

struct connections {
	size_t count;
	struct client {
		struct MHD_Connection *connection;
		bool has_asked;
	} open[OPEN_CONNECTIONS]; /* the oldest first */
};

/* For MHD_OPTION_NOTIFY_CONNECTION, with a struct connections as its context. */
void connections_notice(void *context, struct MHD_Connection *connection, void **state,
			enum MHD_ConnectionNotificationCode code);

/* A connection that has sent a request is closed only if all the others have, too. */
void connections_note_request(struct connections *connections,
			      const struct MHD_Connection *connection);
