#include "recorder/stacks.h"

static ALWAYS_INLINE bool is_heap(const struct stack *stack)
{
	return atomic_load_explicit(&stack->record.key[STACK_KIND], memory_order_relaxed) ==
	       STACK_OF_HEAP;
}

/* Returns the stack that takes the change. Call unpin afterwards, with the same handle. */
static ref pin(const struct stack_table *table, struct stack_handle handle)
{
	struct stack *stack = ledger_at(table->ledger, handle.at);
	/* A record passes only to a stack of the same kind. */
	ref other = table->ledger->extension->others[stack->record.key[STACK_KIND]];

	return stack->pins++ & STACK_IS_BEING_REPLACED || !stacks_is_current(table, handle) ?
		       other :
		       handle.at;
}

static void unpin(const struct stack_table *table, struct stack_handle handle)
{
	((struct stack *)ledger_at(table->ledger, handle.at))->pins--;
}

/* A sample that stands for w blocks adds w (w - 1) to the variance of the count. */
static void add_variances(struct stack *stack, const struct sample_weight *weight)
{
	_Atomic int64_t *count_variance = &stack_usage_of(stack)->count_variance;
	int64_t count = weight->estimate[COUNT];
	__int128 more =
		((__int128)count * (count - COUNT_UNIT) + COUNT_UNIT * COUNT_UNIT - 1) >> 16;

	_Static_assert(COUNT_UNIT * COUNT_UNIT == 1 << 16,
		       "the shift divides by the unit's square");
	if (more > 0 && more + *count_variance < INT64_MAX / 2)
		*count_variance += (int64_t)more;
	stack->samples++;
	stack_add_figure(&stack->variance, weight->variance, false);
	counter_raise(&stack->largest_variance, weight->variance);
}

void stacks_add(struct stack_table *table, struct stack_handle handle, ref thread,
		const struct sample_weight *weight)
{
	ref at = pin(table, handle);
	struct stack *stack = ledger_at(table->ledger, at);

	stack_raise_level(table, at, stack, weight->estimate,
			  at == handle.at && stack_has_sole_writer(stack, handle, thread));
	if (table->ledger->view.header->variance_unit || !is_heap(stack))
		add_variances(stack, weight);
	unpin(table, handle);
}

/*
 * Only its thread may make a lane follow a reset. The lane's sums will then start without a block
 * that another thread has freed meanwhile, so the block goes to the sums of the lane's stack.
 */
static void keep_sums_of_lane(struct stack_table *table, struct stack *lane, amount estimate)
{
	const struct ledger_header *header = table->ledger->view.header;

	if (!stack_usage_of(lane)->base || lane->reset_epoch == header->reset_epoch)
		return;
	struct stack *base = ledger_at(table->ledger, stack_usage_of(lane)->base);

	stack_catch_up(header, base, true);
	stack_add_amount(&base->alloc, estimate, false);
}

void stacks_remove(struct stack_table *table, struct stack_handle handle, ref thread,
		   const struct sample_weight *weight, const struct block_end *ending)
{
	ref at = pin(table, handle);
	struct stack *stack = ledger_at(table->ledger, at);
	struct stack_usage *usage = stack_usage_of(stack);
	__int128 lifetime = (__int128)ending->timed_count * ending->lifetime_ns / COUNT_UNIT;
	bool is_sole_writer = at == handle.at && stack_has_sole_writer(stack, handle, thread);

	if (!is_sole_writer)
		keep_sums_of_lane(table, stack, weight->estimate);
	stack_lower_level(table, at, stack, weight->estimate, is_sole_writer, *ending);
	if (table->ledger->view.header->variance_unit || !is_heap(stack))
		stack->samples--;
	stack_add_figure(&stack->variance, -weight->variance, false);
	stack_add_figure(&usage->timed_count, ending->timed_count, false);
	stack_add_amount(&usage->lifetime,
			 (amount){ (int64_t)lifetime & ((1 << LIFETIME_LOW_BITS) - 1),
				   (int64_t)(lifetime >> LIFETIME_LOW_BITS) },
			 false);
	unpin(table, handle);
}

void stacks_add_inherited(struct stack_table *table, struct stack_handle handle, int64_t bytes)
{
	((struct stack *)ledger_at(table->ledger, pin(table, handle)))->inherited_bytes += bytes;
	unpin(table, handle);
}

static void move(_Atomic int64_t *to, _Atomic int64_t *from)
{
	stack_add_figure(to, atomic_exchange(from, 0), false);
}

static void move_amount(struct shared_amount *to, struct shared_amount *from)
{
	move(&to->of[COUNT], &from->of[COUNT]);
	move(&to->of[BYTES], &from->of[BYTES]);
}

void stacks_empty(struct stack_table *table, struct stack *stack)
{
	ref at = table->ledger->extension->others[stack->record.key[STACK_KIND]];
	struct stack *other = ledger_at(table->ledger, at);
	struct stack_usage *from = stack_usage_of(stack), *to = stack_usage_of(other);

	stack_catch_up(table->ledger->view.header, stack, true);
	stack_catch_up(table->ledger->view.header, other, true);
	move_amount(&other->alloc, &stack->alloc);
	move_amount(&other->shared, &stack->current);
	move_amount(&other->shared, &stack->shared);
	move(&other->samples, &stack->samples);
	move(&other->variance, &stack->variance);
	move(&other->bytes_at_peak, &stack->bytes_at_peak);
	move(&other->inherited_bytes, &stack->inherited_bytes);
	counter_raise(&other->largest_variance, atomic_exchange(&stack->largest_variance, 0));
	move(&to->count_variance, &from->count_variance);
	move(&to->temporary_count, &from->temporary_count);
	move(&to->timed_count, &from->timed_count);
	move_amount(&to->lifetime, &from->lifetime);
	stack->gauge.series = 0;
	stack->gauge.low_bytes = stack->gauge.high_bytes = 0;
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
}
