#include "recorder/stack_table.h"

void stacks_start(struct stack_table *table, struct ledger *ledger, struct history *history,
		  uint32_t variance_unit)
{
	table->ledger = ledger;
	table->history = history;
	table->limit_bytes = variance_unit ? SAMPLED_STACKS_BYTES : ALL_STACKS_BYTES;
	ledger->view.header->variance_unit = variance_unit;
	if (!variance_unit)
		ledger->notes_each_peak = true;
}

void stacks_note_period(struct stack_table *table, uint64_t period_bytes)
{
	for (unsigned i = 0; i < LONG_PERIODS && long_period_bytes(i) <= period_bytes; i++)
		table->ledger->view.header->last_stack_by_period[i] = (uint32_t)table->last_id;
}

/* A thread that was preempted here must not undo what another has saved for a later peak. */
void stack_save_peak(const struct ledger_header *header, struct stack *stack)
{
	uint32_t saved_number = stack->peak_number;
	int64_t saved_bytes = stack->bytes_at_peak, level_bytes = stack_level(stack)[BYTES];
	uint32_t peak_number = header->peak_number;

	if (__libc_single_threaded) {
		stack_set_figure(&stack->bytes_at_peak, level_bytes);
		atomic_store_explicit(&stack->peak_number, peak_number, memory_order_release);
	} else if (stack->peak_number == saved_number && saved_number != peak_number) {
		atomic_compare_exchange_strong(&stack->bytes_at_peak, &saved_bytes, level_bytes);
		atomic_compare_exchange_strong(&stack->peak_number, &saved_number, peak_number);
	}
}

void stack_follow_reset(const struct ledger_header *header, struct stack *stack)
{
	uint32_t followed = stack->reset_epoch, reset_epoch = header->reset_epoch;
	struct stack_usage *usage = stack_usage_of(stack);
	amount change = stack_level(stack) - amount_load(&stack->alloc);

	if (followed == reset_epoch ||
	    !atomic_compare_exchange_strong(&stack->reset_epoch, &followed, reset_epoch))
		return;
	stack_add_amount(&stack->alloc, change, false);
	stack_set_figure(&usage->count_variance, 0);
	stack_set_figure(&usage->temporary_count, 0);
	stack_set_figure(&usage->timed_count, 0);
	amount_store(&usage->lifetime, NOTHING);
}
