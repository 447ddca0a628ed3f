#include "recorder/stacks.h"

#include "base/os.h"

/* How many stacks are weighed to choose one to drop, and how often before "(other)" must do. */
enum { CANDIDATES = 16, MAX_DROPS = 32 };

enum { SLOT_GROWTH = 16 };

static struct stack *stack_at(const struct stack_table *table, ref at)
{
	return ledger_at(table->ledger, at);
}

/* The link of a hash chain, or of the list of spare records. */
static ref next_of(const struct stack *stack)
{
	return atomic_load_explicit(&stack->record.branch[0], memory_order_relaxed);
}

static void set_next(struct stack *stack, ref next)
{
	atomic_store_explicit(&stack->record.branch[0], next, memory_order_relaxed);
}

static void set(_Atomic int64_t *figure, int64_t value)
{
	atomic_store_explicit(figure, value, memory_order_relaxed);
}

void stacks_start(struct stack_table *table, struct ledger *ledger, struct history *history,
		  uint32_t variance_unit)
{
	table->ledger = ledger;
	table->history = history;
	table->room_bytes = variance_unit ? SAMPLED_STACKS_BYTES : ALL_STACKS_BYTES;
	table->slots = table->first_slots;
	table->slot_count = FIRST_STACK_SLOTS;
	ledger->view.header->variance_unit = variance_unit;
	ledger->stacks_mark_peak = !variance_unit;
}

void stacks_note_period(struct stack_table *table, uint64_t period_bytes)
{
	for (unsigned i = 0; i < LONG_PERIODS && long_period_bytes(i) <= period_bytes; i++)
		table->ledger->view.header->last_stack_by_period[i] = (uint32_t)table->last_id;
}

/*
 * Stacks are told apart by this alone. Among a million, two are alike with a chance of 3e-8. Each
 * multiplication waits for the one before, so it takes in two frames.
 */
static uint64_t hash_of(const struct stack_key *key)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t hash =
		((uint64_t)key->pool << 32 | key->event) * odd + 2 * key->kind + key->is_complete;

	for (size_t i = 0; i < key->depth; i += 2) {
		uint64_t second = i + 1 < key->depth ? key->frames[i + 1] : 0;
		unsigned __int128 product =
			(unsigned __int128)(hash ^ key->frames[i]) * (second ^ odd);

		hash = (uint64_t)product ^ (uint64_t)(product >> 64);
	}
	return hash;
}

static ref *slot_of(const struct stack_table *table, uint64_t hash)
{
	return &table->slots[(hash >> 32) & (table->slot_count - 1)];
}

static void link_stack(struct stack_table *table, ref at)
{
	ref *slot = slot_of(table, stack_at(table, at)->hash);

	set_next(stack_at(table, at), *slot);
	*slot = at;
}

/* Returns the stack's ref. */
static ref unlink_stack(struct stack_table *table, const struct stack *stack)
{
	ref *slot = slot_of(table, stack->hash), at = *slot;
	struct stack *previous = NULL;

	while (stack_at(table, at) != stack) {
		previous = stack_at(table, at);
		at = next_of(previous);
	}
	if (previous)
		set_next(previous, next_of(stack));
	else
		*slot = next_of(stack);
	return at;
}

/* Without the memory for more slots, the chains just grow longer. */
static void add_slots(struct stack_table *table)
{
	ref *old = table->slots, *slots = os_map(SLOT_GROWTH * table->slot_count * sizeof(*slots));
	size_t old_count = table->slot_count;

	if (!slots)
		return;
	table->slots = slots;
	table->slot_count *= SLOT_GROWTH;
	for (size_t i = 0; i < old_count; i++) {
		for (ref at = old[i], next; at; at = next) {
			next = next_of(stack_at(table, at));
			link_stack(table, at);
		}
	}
	if (old != table->first_slots)
		os_unmap(old, old_count * sizeof(*old));
}

/* Before a stack changes, it saves what it held at the last peak, and follows the last reset. */
static void catch_up(const struct stack_table *table, struct stack *stack)
{
	const struct ledger_header *header = table->ledger->view.header;
	uint32_t peak_number = header->peak_number, reset_epoch = header->reset_epoch;

	if (stack->peak_number != peak_number) {
		set(&stack->bytes_at_peak, stack->current.of[BYTES]);
		atomic_store_explicit(&stack->peak_number, peak_number, memory_order_release);
	}
	if (stack->reset_epoch != reset_epoch) {
		amount_store(&stack->alloc, amount_load(&stack->current));
		stack->reset_epoch = reset_epoch;
	}
	release_fence();
}

static ref take_room(struct stack_table *table, enum record_kind kind)
{
	size_t bytes = view_record_bytes(kind);
	ref at = bytes <= table->room_bytes ? ledger_add_record(table->ledger, kind) : 0;

	if (at)
		table->room_bytes -= bytes;
	return at;
}

static void spare_block(struct stack_table *table, ref at)
{
	struct frame_block *block = ledger_at(table->ledger, at);

	atomic_store_explicit(&block->next, table->spare_blocks, memory_order_relaxed);
	table->spare_blocks = at;
	table->spare_block_count++;
}

static void add_to_other(struct stack_table *table, struct stack *stack)
{
	struct stack *other = stack_at(table, table->others[stack->record.key[STACK_KIND]]);

	catch_up(table, stack);
	catch_up(table, other);
	amount_add(&other->alloc, amount_load(&stack->alloc));
	amount_add(&other->current, amount_load(&stack->current));
	set(&other->samples, other->samples + stack->samples);
	set(&other->variance, other->variance + stack->variance);
	set(&other->bytes_at_peak, other->bytes_at_peak + stack->bytes_at_peak);
	set(&other->inherited_bytes, other->inherited_bytes + stack->inherited_bytes);
	counter_raise(&other->largest_variance, stack->largest_variance);
}

static void drop(struct stack_table *table, struct stack *stack)
{
	ref at = unlink_stack(table, stack);

	history_forget(table->history, table->ledger, &stack->gauge);
	stack->id = 0;
	release_fence();
	add_to_other(table, stack);
	for (ref block = stack->frames, next; block; block = next) {
		next = ((struct frame_block *)ledger_at(table->ledger, block))->next;
		spare_block(table, block);
	}
	set_next(stack, table->spare_stacks);
	table->spare_stacks = at;
	table->stack_count--;
}

/*
 * What is held now counts most, then what was held at the peak, and then what was ever allocated.
 */
static int64_t worth_of(const struct stack_table *table, const struct stack *stack)
{
	enum { PEAK_DIVISOR = 4 };
	bool has_peak = stack->peak_number == table->ledger->view.header->peak_number;
	int64_t held = stack->current.of[BYTES] + stack->inherited_bytes +
		       (has_peak ? stack->bytes_at_peak / PEAK_DIVISOR : 0);

	if (stack->samples || held)
		return held;
	return -INT64_MAX / 2 + (int64_t)((uint64_t)stack->alloc.of[BYTES] / 4);
}

/* Returns false if there is no stack to drop. */
static bool drop_one(struct stack_table *table)
{
	const struct ledger_view *view = &table->ledger->view;
	struct stack *stack = table->next_to_weigh, *least = NULL;

	for (size_t weighed = 0; weighed < CANDIDATES && weighed < table->stack_count;) {
		stack = stack ? view_older(view, &stack->record) : NULL;
		if (!stack)
			stack = view_newest(view, RECORD_STACK);
		if (stack->id <= 0)
			continue;
		weighed++;
		if (!least || worth_of(table, stack) < worth_of(table, least))
			least = stack;
	}
	table->next_to_weigh = stack;
	if (least)
		drop(table, least);
	return least;
}

/* Sees to it that a record and so many blocks are spare. */
static bool make_room(struct stack_table *table, size_t block_count)
{
	for (int drops = 0; drops < MAX_DROPS; drops++) {
		if (!table->spare_stacks)
			table->spare_stacks = take_room(table, RECORD_STACK);
		for (ref at; table->spare_block_count < block_count &&
			     (at = take_room(table, RECORD_FRAMES));)
			spare_block(table, at);
		if (table->spare_stacks && table->spare_block_count >= block_count)
			return true;
		if (!drop_one(table))
			return false;
	}
	return false;
}

/* Takes spare blocks for the frames, and returns the first. */
static ref store_frames(struct stack_table *table, const struct stack_key *key)
{
	ref first = key->depth ? table->spare_blocks : 0;
	struct frame_block *block = NULL;

	for (size_t i = 0; i < key->depth; i++) {
		if (i % FRAMES_PER_BLOCK == 0) {
			block = ledger_at(table->ledger, table->spare_blocks);
			table->spare_blocks = block->next;
			table->spare_block_count--;
		}
		atomic_store_explicit(&block->frames[i % FRAMES_PER_BLOCK], key->frames[i],
				      memory_order_relaxed);
	}
	if (block)
		atomic_store_explicit(&block->next, 0, memory_order_relaxed);
	return first;
}

static void fill(struct stack_table *table, struct stack *stack, const struct stack_key *key,
		 int64_t id)
{
	const memory_order relaxed = memory_order_relaxed;

	atomic_store_explicit(&stack->record.key[STACK_POOL], key->pool, relaxed);
	atomic_store_explicit(&stack->record.key[STACK_EVENT], key->event, relaxed);
	atomic_store_explicit(&stack->record.key[STACK_KIND], key->kind, relaxed);
	atomic_store_explicit(&stack->frames, store_frames(table, key), relaxed);
	atomic_store_explicit(&stack->depth, key->depth, relaxed);
	atomic_store_explicit(&stack->is_complete, key->is_complete, relaxed);
	amount_store(&stack->alloc, NOTHING);
	amount_store(&stack->current, NOTHING);
	set(&stack->samples, 0);
	set(&stack->variance, 0);
	set(&stack->largest_variance, 0);
	set(&stack->bytes_at_peak, 0);
	set(&stack->inherited_bytes, 0);
	set(&stack->gauge.low_bytes, 0);
	set(&stack->gauge.high_bytes, 0);
	atomic_store_explicit(&stack->id, id, memory_order_release);
}

static struct stack_handle handle_of(const struct stack_table *table, ref at)
{
	return (struct stack_handle){ at, at ? (uint32_t)stack_at(table, at)->id : 0 };
}

struct stack_handle stacks_other(struct stack_table *table, enum stack_kind kind)
{
	struct ledger *ledger = table->ledger;
	ref *other = &table->others[kind];

	/* These few are beyond the limit, since a full table needs them most. */
	if (!*other && (*other = ledger_add_record(ledger, RECORD_STACK)))
		fill(table, stack_at(table, *other),
		     &(struct stack_key){ .pool = ledger->overflow_pool,
					  .event = ledger->overflow_event,
					  .kind = kind },
		     OTHER_STACK_ID);
	return handle_of(table, *other);
}

static NOINLINE struct stack_handle add_stack(struct stack_table *table,
					      const struct stack_key *key, uint64_t hash)
{
	struct stack_handle other = stacks_other(table, key->kind);

	if (!other.at || !make_room(table, (key->depth + FRAMES_PER_BLOCK - 1) / FRAMES_PER_BLOCK))
		return other;
	ref at = table->spare_stacks;
	struct stack *stack = stack_at(table, at);

	table->spare_stacks = next_of(stack);
	stack->hash = hash;
	fill(table, stack, key, ++table->last_id);
	link_stack(table, at);
	if (++table->stack_count == 2 * table->slot_count)
		add_slots(table);
	return handle_of(table, at);
}

struct stack_handle stacks_find(struct stack_table *table, const struct stack_key *key)
{
	uint64_t hash = hash_of(key);

	for (ref at = *slot_of(table, hash); at; at = next_of(stack_at(table, at)))
		if (stack_at(table, at)->hash == hash)
			return handle_of(table, at);
	return add_stack(table, key, hash);
}

static void follow_total(struct stack_table *table, int64_t change_bytes)
{
	struct ledger_header *header = table->ledger->view.header;

	if (table->reset_epoch != header->reset_epoch) {
		table->reset_epoch = header->reset_epoch;
		table->peak_bytes = table->total_bytes;
	}
	table->total_bytes += change_bytes;
	if (table->total_bytes > table->peak_bytes) {
		table->peak_bytes = table->total_bytes;
		header->peak_number++;
	}
}

static ALWAYS_INLINE void change(struct stack_table *table, struct stack *stack,
				 struct sample_weight weight, int64_t sign)
{
	int64_t level_bytes = stack->current.of[BYTES] + sign * weight.estimate[BYTES];

	catch_up(table, stack);
	if (sign > 0)
		amount_add(&stack->alloc, weight.estimate);
	amount_add(&stack->current, sign * weight.estimate);
	set(&stack->samples, stack->samples + sign);
	set(&stack->variance, stack->variance + sign * weight.variance);
	if (level_bytes > stack->gauge.high_bytes)
		set(&stack->gauge.high_bytes, level_bytes);
	if (level_bytes < stack->gauge.low_bytes)
		set(&stack->gauge.low_bytes, level_bytes);
	if (table->ledger->stacks_mark_peak && stack->record.key[STACK_KIND] == STACK_OF_HEAP)
		follow_total(table, sign * weight.estimate[BYTES]);
}

struct stack *stacks_resolve(const struct stack_table *table, struct stack_handle handle,
			     enum stack_kind kind)
{
	struct stack *stack = stack_at(table, handle.at);

	return (uint32_t)stack->id == handle.id ? stack : stack_at(table, table->others[kind]);
}

void stacks_add(struct stack_table *table, struct stack_handle handle, enum stack_kind kind,
		struct sample_weight weight)
{
	struct stack *stack = stacks_resolve(table, handle, kind);
	int64_t level_bytes = stack->current.of[BYTES] + weight.estimate[BYTES];

	if (!stack->gauge.series && level_bytes >= SERIES_FROM_BYTES && stack->id > 0)
		history_offer_stack(table->history, table->ledger, handle.at, level_bytes);
	if (weight.variance > stack->largest_variance)
		set(&stack->largest_variance, weight.variance);
	change(table, stack, weight, 1);
}

void stacks_remove(struct stack_table *table, struct stack_handle handle, enum stack_kind kind,
		   struct sample_weight weight)
{
	change(table, stacks_resolve(table, handle, kind), weight, -1);
}
