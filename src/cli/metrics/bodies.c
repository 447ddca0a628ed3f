#include "cli/metrics/bodies.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "cli/common/cli.h"

enum { CHUNK_BYTES = 32 << 10 };

struct body {
	struct bodies *bodies;
	char *text; /* NULL once it has made room for a newer body */
	size_t length;
	int64_t made_ns;
	int responses;
	bool is_scrape;
};

static ssize_t read_chunk(void *context, uint64_t at, char *chunk, size_t capacity)
{
	const struct body *body = context;
	size_t bytes = body->length - at < capacity ? body->length - at : capacity;

	if (!body->text)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	memcpy(chunk, body->text + at, bytes);
	return (ssize_t)bytes;
}

static void end_response(void *context)
{
	struct body *body = context, **sending = body->bodies->sending;
	int kept = 0;

	if (--body->responses)
		return;
	for (int i = 0; i < MAX_BODIES; i++)
		if (sending[i] != body)
			sending[kept++] = sending[i];
	if (kept < MAX_BODIES)
		sending[kept] = NULL;
	free(body->text);
	free(body);
}

static struct MHD_Response *respond_with(struct body *body)
{
	body->responses++;
	return cli_must(MHD_create_response_from_callback(body->length, CHUNK_BYTES, read_chunk,
							  body, end_response));
}

struct MHD_Response *bodies_add(struct bodies *bodies, char *text, size_t length, bool is_scrape)
{
	struct body *body = cli_must(malloc(sizeof(*body)));
	struct body *oldest = bodies->sending[MAX_BODIES - 1];

	*body = (struct body){ bodies, text, length, os_clock_ns(CLOCK_MONOTONIC), 0, is_scrape };
	if (oldest) {
		free(oldest->text);
		oldest->text = NULL;
	}
	for (int i = MAX_BODIES - 1; i > 0; i--)
		bodies->sending[i] = bodies->sending[i - 1];
	bodies->sending[0] = body;
	return respond_with(body);
}

struct MHD_Response *bodies_share_scrape(struct bodies *bodies)
{
	for (int i = 0; i < MAX_BODIES && bodies->sending[i]; i++) {
		struct body *body = bodies->sending[i];

		if (body->is_scrape && os_clock_ns(CLOCK_MONOTONIC) - body->made_ns < NS_PER_SECOND)
			return respond_with(body);
	}
	return NULL;
}
