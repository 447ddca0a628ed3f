/* The names of stacks. Finding them is slow and they never change, so top keeps them. */
#pragma once

#include "cli/target/target.h"

/* The texts of a row: a function, its file and line, and a pool or a module. */
struct code_names {
	int64_t id; /* of a stack; for a frame, its depth */
	const char *function;
	const char *source;
	const char *place;
};

/* A zeroed cache is empty. */
struct name_cache {
	struct code_names *stacks; /* by rising id */
	size_t stack_count;
	struct arena stack_texts;
	const char *warning; /* why some code has no names, or NULL */

	struct code_names *frames; /* of the stack that was opened last */
	size_t frame_count;
	struct arena frame_texts;
};

/* Finds the names of those of `rows` that the cache does not have. They are rows of that table,
 * which is TABLE_STACKS or TABLE_MAPPINGS. */
void name_cache_add(struct name_cache *cache, const struct target *target,
		    struct snapshot *snapshot, enum table_id table,
		    const struct call_stack *const *rows, size_t count);

/* NULL for a stack that has not been added. */
const struct code_names *name_cache_find(const struct name_cache *cache, int64_t id);

/* Makes `frames` those of this stack. They stay even after the ledger has dropped the stack. */
void name_cache_open(struct name_cache *cache, const struct target *target,
		     struct snapshot *snapshot, int64_t id);

void name_cache_release(struct name_cache *cache);
