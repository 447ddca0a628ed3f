/* Which stacks the text summary shows. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/snapshot.h"

/* All C++ and Rust threads that have no name share this pool. */
#define STD_THREAD_POOL "std::thread"

enum stack_order {
	STACKS_BY_LIVE_BYTES,
	STACKS_BY_PEAK_BYTES, /* empty while at least half of the peak is still live */
	STACKS_OF_STD_THREAD, /* the complete stacks of that pool, for their thread functions */
	STACKS_BY_INHERITED_BYTES,
	/* Rows of TABLE_MAPPINGS, by resident bytes where known, or else by mapped bytes. */
	MAPPINGS_BY_SIZE,
	STACK_ORDERS
};

enum { STACKS_RANKED = 6, STACKS_CHOSEN = STACK_ORDERS * STACKS_RANKED + 3 };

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

/* Stores the heap's stacks that one screen may name, by rising id. Returns how many. */
size_t stack_ranking_choose(const struct snapshot *snapshot,
			    struct stack_row *chosen[STACKS_CHOSEN]);

/* The same, together with the stacks of the mappings. */
size_t stack_ranking_choose_with_mappings(const struct snapshot *snapshot,
					  struct call_stack *chosen[STACKS_CHOSEN]);

bool stack_is_of_std_thread(const struct stack_row *row);
