#include "cli/metrics/bodies.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "cli/common/cli.h"

enum { CHUNK_BYTES = 32 << 10, ALWAYS_KEPT = 3, KEPT_BYTES = 32 << 20 };

struct body {
	struct bodies *bodies;
	struct body *older;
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
	struct body *body = context, **link = &body->bodies->newest;

	if (--body->responses)
		return;
	while (*link != body)
		link = &(*link)->older;
	*link = body->older;
	free(body->text);
	free(body);
}

static struct MHD_Response *respond_with(struct body *body)
{
	body->responses++;
	return cli_must(MHD_create_response_from_callback(body->length, CHUNK_BYTES, read_chunk,
							  body, end_response));
}

static void drop_oldest(const struct bodies *bodies)
{
	size_t count = 0, bytes = 0;

	for (struct body *body = bodies->newest; body; body = body->older) {
		bytes += body->length;
		if (++count > ALWAYS_KEPT && bytes > KEPT_BYTES) {
			free(body->text);
			body->text = NULL;
		}
	}
}

struct MHD_Response *bodies_add(struct bodies *bodies, char *text, size_t length, bool is_scrape)
{
	struct body *body = cli_must(malloc(sizeof(*body)));

	*body = (struct body){ .bodies = bodies,
			       .older = bodies->newest,
			       .length = length,
			       .made_ns = os_clock_ns(CLOCK_MONOTONIC),
			       .is_scrape = is_scrape };
	body->text = text;
	bodies->newest = body;
	drop_oldest(bodies);
	return respond_with(body);
}

struct MHD_Response *bodies_share_scrape(struct bodies *bodies)
{
	int64_t now_ns = os_clock_ns(CLOCK_MONOTONIC);

	for (struct body *body = bodies->newest; body; body = body->older)
		if (body->is_scrape && body->text && now_ns - body->made_ns < NS_PER_SECOND)
			return respond_with(body);
	return NULL;
}
