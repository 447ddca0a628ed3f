/* The table of call stacks, and the steps that change a stack's level. They are inline for speed.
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

/* How a block or a mapping came to its end. */
struct block_end {
	bool is_temporary;
	bool is_move;	     /* it comes back at once, so the history gets no low from it */
	int64_t timed_count; /* how many blocks its lifetime stands for, in COUNT_UNIT; or 0 */
	int64_t lifetime_ns;
};

void stack_save_peak(const struct ledger_header *header, struct stack *stack);
void stack_follow_reset(const struct ledger_header *header, struct stack *stack);

static ALWAYS_INLINE void stack_set_figure(_Atomic int64_t *figure, int64_t value)
{
	atomic_store_explicit(figure, value, memory_order_relaxed);
}

static ALWAYS_INLINE void stack_add_figure(_Atomic int64_t *figure, int64_t change,
					   bool is_sole_writer)
{
	if (is_sole_writer)
		stack_set_figure(figure, counter_load(figure) + change);
	else if (change)
		*figure += change;
}

static ALWAYS_INLINE void stack_add_amount(struct shared_amount *figures, amount change,
					   bool is_sole_writer)
{
	if (is_sole_writer) {
		amount_add(figures, change);
	} else {
		stack_add_figure(&figures->of[COUNT], change[COUNT], false);
		stack_add_figure(&figures->of[BYTES], change[BYTES], false);
	}
}

/* Before a stack changes, it saves what it held at the last peak, and follows the last reset. */
static ALWAYS_INLINE void stack_catch_up(const struct ledger_header *header, struct stack *stack,
					 bool may_write_alloc)
{
	if (unlikely(stack->peak_number != header->peak_number))
		stack_save_peak(header, stack);
	if (unlikely(stack->reset_epoch != header->reset_epoch) && may_write_alloc)
		stack_follow_reset(header, stack);
	release_fence();
}

static ALWAYS_INLINE void stack_raise_level(struct stack_table *table, ref at, struct stack *stack,
					    amount estimate, bool is_sole_writer)
{
	int64_t level_bytes = (stack_level(stack) + estimate)[BYTES];

	stack_catch_up(table->ledger->view.header, stack, true);
	if (unlikely(!stack->gauge.series && level_bytes >= SERIES_FROM_BYTES) &&
	    level_bytes > counter_load(&table->history->refused_bytes) && stack->id > 0) {
		ref base = stack_usage_of(stack)->base ? stack_usage_of(stack)->base : at;

		if (!((struct stack *)ledger_at(table->ledger, base))->gauge.series)
			history_offer_stack(table->history, table->ledger, base, level_bytes);
	}
	stack_add_amount(&stack->alloc, estimate, is_sole_writer);
	stack_add_amount(is_sole_writer ? &stack->current : &stack->shared, estimate,
			 is_sole_writer);
	if (!is_sole_writer)
		counter_raise(&stack->gauge.high_bytes, level_bytes);
	else if (level_bytes > counter_load(&stack->gauge.high_bytes))
		stack_set_figure(&stack->gauge.high_bytes, level_bytes);
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
}

static ALWAYS_INLINE void stack_lower_level(struct stack_table *table, ref at, struct stack *stack,
					    amount estimate, bool is_sole_writer,
					    struct block_end ending)
{
	int64_t level_bytes = (stack_level(stack) - estimate)[BYTES];

	stack_catch_up(table->ledger->view.header, stack,
		       is_sole_writer || !stack_usage_of(stack)->base);
	stack_add_amount(is_sole_writer ? &stack->current : &stack->shared, -estimate,
			 is_sole_writer);
	if (ending.is_temporary)
		stack_add_figure(&stack_usage_of(stack)->temporary_count, estimate[COUNT],
				 is_sole_writer);
	if (level_bytes < counter_load(&stack->gauge.low_bytes) && !ending.is_move)
		counter_lower(&stack->gauge.low_bytes, level_bytes);
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
}

/* A lane is never replaced, and in a process with one thread no other can replace a stack. */
static ALWAYS_INLINE bool stack_has_sole_writer(struct stack *stack, struct stack_handle handle,
						ref thread)
{
	return thread && (__libc_single_threaded || stack_usage_of(stack)->thread == thread) &&
	       stack_usage_of(stack)->generation == handle.generation;
}
