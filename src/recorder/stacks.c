#include "recorder/stacks.h"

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

static ALWAYS_INLINE void set(_Atomic int64_t *figure, int64_t value)
{
	atomic_store_explicit(figure, value, memory_order_relaxed);
}

static ALWAYS_INLINE void add(_Atomic int64_t *figure, int64_t change, bool is_sole_writer)
{
	if (is_sole_writer)
		set(figure, counter_load(figure) + change);
	else if (change)
		*figure += change;
}

static ALWAYS_INLINE void add_amount(struct shared_amount *figures, amount change,
				     bool is_sole_writer)
{
	if (is_sole_writer) {
		amount_add(figures, change);
	} else {
		add(&figures->of[COUNT], change[COUNT], false);
		add(&figures->of[BYTES], change[BYTES], false);
	}
}

static NOINLINE void save_peak(struct stack *stack, uint32_t peak_number)
{
	int64_t level_bytes = stack_level(stack)[BYTES];

	if (stack->peak_number != peak_number)
		set(&stack->bytes_at_peak, level_bytes);
	atomic_store_explicit(&stack->peak_number, peak_number, memory_order_release);
}

static NOINLINE void follow_reset(struct stack *stack, uint32_t reset_epoch)
{
	struct stack_usage *usage = stack_usage_of(stack);
	amount change = stack_level(stack) - amount_load(&stack->alloc);

	if (atomic_exchange(&stack->reset_epoch, reset_epoch) == reset_epoch)
		return;
	add_amount(&stack->alloc, change, false);
	set(&usage->count_variance, 0);
	set(&usage->temporary_count, 0);
	set(&usage->timed_count, 0);
	amount_store(&usage->lifetime, NOTHING);
}

/* Before a stack changes, it saves what it held at the last peak, and follows the last reset. */
static ALWAYS_INLINE void catch_up(const struct ledger_header *header, struct stack *stack,
				   bool may_write_alloc)
{
	uint32_t peak_number = header->peak_number, reset_epoch = header->reset_epoch;

	if (stack->peak_number != peak_number)
		save_peak(stack, peak_number);
	if (unlikely(stack->reset_epoch != reset_epoch) && may_write_alloc)
		follow_reset(stack, reset_epoch);
	release_fence();
}

static ALWAYS_INLINE bool is_heap(const struct stack *stack)
{
	return atomic_load_explicit(&stack->record.key[STACK_KIND], memory_order_relaxed) ==
	       STACK_OF_HEAP;
}

static ALWAYS_INLINE void raise_level(struct stack_table *table, ref at, struct stack *stack,
				      amount estimate, bool is_sole_writer)
{
	int64_t level_bytes = (stack_level(stack) + estimate)[BYTES];

	catch_up(table->ledger->view.header, stack, true);
	if (unlikely(!stack->gauge.series && level_bytes >= SERIES_FROM_BYTES) &&
	    level_bytes > counter_load(&table->history->refused_bytes) && stack->id > 0) {
		ref base = stack_usage_of(stack)->base ? stack_usage_of(stack)->base : at;

		if (!((struct stack *)ledger_at(table->ledger, base))->gauge.series)
			history_offer_stack(table->history, table->ledger, base, level_bytes);
	}
	add_amount(&stack->alloc, estimate, is_sole_writer);
	add_amount(is_sole_writer ? &stack->current : &stack->shared, estimate, is_sole_writer);
	if (!is_sole_writer)
		counter_raise(&stack->gauge.high_bytes, level_bytes);
	else if (level_bytes > counter_load(&stack->gauge.high_bytes))
		set(&stack->gauge.high_bytes, level_bytes);
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
}

static ALWAYS_INLINE void lower_level(struct stack_table *table, ref at, struct stack *stack,
				      amount estimate, bool is_sole_writer, struct block_end ending)
{
	int64_t level_bytes = (stack_level(stack) - estimate)[BYTES];

	catch_up(table->ledger->view.header, stack, is_sole_writer || !stack_usage_of(stack)->base);
	add_amount(is_sole_writer ? &stack->current : &stack->shared, -estimate, is_sole_writer);
	if (ending.is_temporary)
		add(&stack_usage_of(stack)->temporary_count, estimate[COUNT], is_sole_writer);
	if (level_bytes < counter_load(&stack->gauge.low_bytes) && !ending.is_move)
		counter_lower(&stack->gauge.low_bytes, level_bytes);
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
}

/* A lane is never replaced, and in a process with one thread no other can replace a stack. */
static ALWAYS_INLINE bool is_sole_writer_of(struct stack *stack, struct stack_handle handle,
					    ref thread)
{
	return thread && (__libc_single_threaded || stack_usage_of(stack)->thread == thread) &&
	       stack_usage_of(stack)->generation == handle.generation;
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
	add(&stack->variance, weight->variance, false);
	counter_raise(&stack->largest_variance, weight->variance);
}

void stacks_add(struct stack_table *table, struct stack_handle handle, ref thread,
		const struct sample_weight *weight)
{
	ref at = pin(table, handle);
	struct stack *stack = ledger_at(table->ledger, at);

	raise_level(table, at, stack, weight->estimate,
		    at == handle.at && is_sole_writer_of(stack, handle, thread));
	if (table->ledger->view.header->variance_unit || !is_heap(stack))
		add_variances(stack, weight);
	unpin(table, handle);
}

void stacks_remove(struct stack_table *table, struct stack_handle handle, ref thread,
		   const struct sample_weight *weight, const struct block_end *ending)
{
	ref at = pin(table, handle);
	struct stack *stack = ledger_at(table->ledger, at);
	struct stack_usage *usage = stack_usage_of(stack);
	__int128 lifetime = (__int128)ending->timed_count * ending->lifetime_ns / COUNT_UNIT;

	lower_level(table, at, stack, weight->estimate,
		    at == handle.at && is_sole_writer_of(stack, handle, thread), *ending);
	if (table->ledger->view.header->variance_unit || !is_heap(stack))
		stack->samples--;
	add(&stack->variance, -weight->variance, false);
	add(&usage->timed_count, ending->timed_count, false);
	add_amount(&usage->lifetime,
		   (amount){ (int64_t)lifetime & ((1 << LIFETIME_LOW_BITS) - 1),
			     (int64_t)(lifetime >> LIFETIME_LOW_BITS) },
		   false);
	unpin(table, handle);
}

void stacks_add_block(struct stack_table *table, struct stack_handle handle, ref thread,
		      uint64_t size)
{
	struct stack *stack = ledger_at(table->ledger, handle.at);
	amount block = { COUNT_UNIT, (int64_t)size };

	if (likely(is_sole_writer_of(stack, handle, thread)))
		raise_level(table, handle.at, stack, block, true);
	else
		stacks_add(table, handle, thread, &(struct sample_weight){ block, 0 });
}

void stacks_remove_block(struct stack_table *table, struct stack_handle handle, ref thread,
			 uint64_t size, bool is_temporary)
{
	struct stack *stack = ledger_at(table->ledger, handle.at);
	amount block = { COUNT_UNIT, (int64_t)size };

	if (likely(is_sole_writer_of(stack, handle, thread)))
		lower_level(table, handle.at, stack, block, true,
			    (struct block_end){ .is_temporary = is_temporary });
	else
		stacks_remove(table, handle, thread, &(struct sample_weight){ block, 0 },
			      &(struct block_end){ .is_temporary = is_temporary });
}

void stacks_add_inherited(struct stack_table *table, struct stack_handle handle, int64_t bytes)
{
	((struct stack *)ledger_at(table->ledger, pin(table, handle)))->inherited_bytes += bytes;
	unpin(table, handle);
}

static void move(_Atomic int64_t *to, _Atomic int64_t *from)
{
	add(to, atomic_exchange(from, 0), false);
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

	catch_up(table->ledger->view.header, stack, true);
	catch_up(table->ledger->view.header, other, true);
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
