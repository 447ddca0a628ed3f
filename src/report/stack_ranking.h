/* Which stacks the text summary shows. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/snapshot.h"

enum stack_order {
	STACKS_BY_LIVE_BYTES,
	STACKS_BY_PEAK_BYTES, /* empty while at least half of the peak is still live */
	STACKS_BY_INHERITED_BYTES,
	/* Rows of TABLE_MAPPINGS, by resident bytes where known, or else by mapped bytes. */
	MAPPINGS_BY_SIZE,
	STACK_ORDERS
};

enum { STACKS_RANKED = 6 };

/*
 * Stores the largest stacks in `rows`, up to `limit` of them, and leaves out those of 0 bytes.
 * Returns how many it would store without the limit.
 */
size_t stack_ranking_fill(const struct snapshot *snapshot, enum stack_order order,
			  const void **rows, size_t limit);

/* Of the growing series in a scope, such as "pool", the one that grows fastest; or NULL. */
const struct trend_row *stack_ranking_fastest(const struct snapshot *snapshot,
					      enum series_scope scope);

/* The row of the fastest series in the scope "mapping", or NULL. */
const struct mapping_row *stack_ranking_growing_mapping(const struct snapshot *snapshot);

/*
 * Finds the most that one stack has had mapped according to the history, or 0. Returns the stack's
 * row, or NULL if there is none.
 */
const struct mapping_row *stack_ranking_highest_mapping(const struct snapshot *snapshot,
							int64_t *high_bytes);
