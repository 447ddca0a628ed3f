/*
 * The bodies of HTTP responses that are being sent. A scrape of many processes has tens of
 * megabytes, so clients that ask together share one, and only a few are kept for slow clients.
 */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

struct bodies {
	struct body *newest;
};

/*
 * Takes over text from malloc, and makes a response of it. If the bodies take too much memory, the
 * clients that have not yet read the oldest lose their connections.
 */
struct MHD_Response *bodies_add(struct bodies *bodies, char *text, size_t length, bool is_scrape);

/* A response with a scrape that was made within the last second and is being sent; or NULL. */
struct MHD_Response *bodies_share_scrape(struct bodies *bodies);
