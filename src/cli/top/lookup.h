/* Finds the same row in an earlier reading. */
#pragma once

#include "cli/top/poller.h"

/* One table of a reading, sorted by key. */
struct lookup {
	struct keyed_row *rows;
	size_t count;
};

/* A row's values in the key columns of a table. */
const char *lookup_key(struct arena *arena, enum table_id table, void *row);

/* The reading may be NULL. */
struct lookup lookup_make(struct arena *arena, const struct reading *reading, enum table_id table);

/* A row that did not exist yet stood at zero, so this never returns NULL. */
const void *lookup_find(const struct lookup *lookup, const char *key);
