/* The data of one flame graph, in a bounded size. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "cli/profile/place.h"

/* Stacks share most of their frames, so each name is stored once. */
struct flame {
	json_t *names;
	json_t *positions; /* of each name in that list */
	json_t *stacks;
	uint64_t omitted_bytes; /* the caller adds the stacks that came after it was full */
	int64_t room_bytes;	/* roughly what it may still take in the page */
};

struct flame flame_begin(int64_t room_bytes);

static inline bool flame_is_full(const struct flame *flame)
{
	return flame->room_bytes <= 0;
}

/* Add the largest stacks first, each followed by its frames from the outermost on. */
void flame_add_stack(struct flame *flame, int64_t bytes);
void flame_add_frame(struct flame *flame, const char *name);

/* In the shape of Flame in web/data.js. */
json_t *flame_finish(struct flame *flame);

/* The same for a jemalloc heap profile, or JSON's null after a warning. */
json_t *flame_read(const struct profile_place *place);
