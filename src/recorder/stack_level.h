/* The steps that change a stack's level. They are inline for when every block has a stack. */
#pragma once

#include "recorder/stacks.h"

void stack_save_peak(const struct ledger_header *header, struct stack *stack);
void stack_follow_reset(const struct ledger_header *header, struct stack *stack);

static ALWAYS_INLINE void figure_set(_Atomic int64_t *figure, int64_t value)
{
	atomic_store_explicit(figure, value, memory_order_relaxed);
}

static ALWAYS_INLINE void figure_add(_Atomic int64_t *figure, int64_t change, bool is_sole_writer)
{
	if (is_sole_writer)
		figure_set(figure, counter_load(figure) + change);
	else if (change)
		*figure += change;
}

static ALWAYS_INLINE void figure_add_amount(struct shared_amount *figures, amount change,
					    bool is_sole_writer)
{
	if (is_sole_writer) {
		amount_add(figures, change);
	} else {
		figure_add(&figures->of[COUNT], change[COUNT], false);
		figure_add(&figures->of[BYTES], change[BYTES], false);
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
	figure_add_amount(&stack->alloc, estimate, is_sole_writer);
	figure_add_amount(is_sole_writer ? &stack->current : &stack->shared, estimate,
			  is_sole_writer);
	if (!is_sole_writer)
		counter_raise(&stack->gauge.high_bytes, level_bytes);
	else if (level_bytes > counter_load(&stack->gauge.high_bytes))
		figure_set(&stack->gauge.high_bytes, level_bytes);
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
}

static ALWAYS_INLINE void stack_lower_level(struct stack_table *table, ref at, struct stack *stack,
					    amount estimate, bool is_sole_writer,
					    struct block_end ending)
{
	int64_t level_bytes = (stack_level(stack) - estimate)[BYTES];

	stack_catch_up(table->ledger->view.header, stack,
		       is_sole_writer || !stack_usage_of(stack)->base);
	figure_add_amount(is_sole_writer ? &stack->current : &stack->shared, -estimate,
			  is_sole_writer);
	if (ending.is_temporary)
		figure_add(&stack_usage_of(stack)->temporary_count, estimate[COUNT],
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
