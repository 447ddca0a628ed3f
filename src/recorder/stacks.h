/*
 * The figures of the call stacks. Any thread may call these, even in a signal handler, and none
 * waits for another. A thread pins a stack while it changes it, so that it is not replaced
 * meanwhile.
 */
#pragma once

#include "ledger/block_header.h"
#include "recorder/history.h"
#include "recorder/sample_weight.h"

/* The limits of the table: when a sample of the blocks has stacks, and when all have. */
enum { SAMPLED_STACKS_BYTES = 3 << 20, ALL_STACKS_BYTES = 64 << 20 };

struct stack_table {
	struct ledger *ledger;
	struct history *history;
	int64_t limit_bytes;
	_Atomic ref roots[STACK_KINDS]; /* see recorder/stack_index.h */

	_Atomic int64_t used_bytes;
	_Atomic int64_t record_counts[STACK_KINDS];
	_Atomic int64_t last_id;
	struct spare_list spare_blocks;
};

/* The table must be zero. With a `variance_unit` of 0, it is to have every block. */
void stacks_start(struct stack_table *table, struct ledger *ledger, struct history *history,
		  uint32_t variance_unit);

/* For a new period of sampling, which widens the errors of the stacks that there are. */
void stacks_note_period(struct stack_table *table, uint64_t period_bytes);

static ALWAYS_INLINE struct stack_usage *stack_usage_of(struct stack *stack)
{
	return (struct stack_usage *)(stack + 1);
}

enum { STACK_RECORD_BYTES = sizeof(struct stack) + sizeof(struct stack_usage) };

/* Whether the handle's stack has not been replaced. That can change at any moment. */
static ALWAYS_INLINE bool stacks_is_current(const struct stack_table *table,
					    struct stack_handle handle)
{
	return stack_usage_of(ledger_at(table->ledger, handle.at))->generation == handle.generation;
}

/*
 * A stack that has been replaced stands for the "(other)" of its kind. `thread` is the caller's
 * record, or 0 if it has none or may have interrupted one of these functions.
 *
 * A new block is added before it is counted in the rows, which may mark a peak.
 */
void stacks_add(struct stack_table *table, struct stack_handle handle, ref thread,
		const struct sample_weight *weight);

/* How a block or a mapping came to its end. */
struct block_end {
	bool is_temporary;
	bool is_move;	     /* it comes back at once, so the history gets no low from it */
	int64_t timed_count; /* how many blocks its lifetime stands for, in COUNT_UNIT; or 0 */
	int64_t lifetime_ns;
};

void stacks_remove(struct stack_table *table, struct stack_handle handle, ref thread,
		   const struct sample_weight *weight, const struct block_end *ending);

void stacks_add_inherited(struct stack_table *table, struct stack_handle handle, int64_t bytes);

/* Moves the figures of a stack that is being replaced to "(other)". */
void stacks_empty(struct stack_table *table, struct stack *stack);
