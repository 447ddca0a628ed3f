#include "recorder/stack_index.h"

#include "base/memo.h"

/* A stack near the root is on every way down, and a new one there would soon be replaced again. */
enum { CANDIDATES = 8 };

static struct stack *stack_at(const struct stack_table *table, ref at)
{
	return ledger_at(table->ledger, at);
}

static struct stack_handle handle_of(const struct stack_table *table, ref at)
{
	return (struct stack_handle){ at,
				      at ? stack_usage_of(stack_at(table, at))->generation : 0 };
}

/* Stacks are told apart by this alone. Among a million, two are alike with a chance of 3e-8. */
static uint64_t hash_of(const struct stack_key *key)
{
	uint64_t hash = hash_add((uint64_t)key->pool << 32 | key->event, key->is_complete);

	for (size_t i = 0; i < key->depth; i++)
		hash = hash_add(hash, key->frames[i]);
	return hash | 1;
}

static ref add_record(struct stack_table *table, enum stack_kind kind)
{
	ref at = ledger_reserve(table->ledger, RECORD_STACK, sizeof(struct stack_usage));

	if (at) {
		table->used_bytes += STACK_RECORD_BYTES;
		table->record_counts[kind]++;
		stack_at(table, at)->record.key[STACK_KIND] = kind;
		ledger_publish(table->ledger, at);
	}
	return at;
}

/* A stack replaces only one of its own kind, so a kind that comes late needs some room too. */
static bool has_room(const struct stack_table *table, enum stack_kind kind)
{
	enum { SHARE_DIVISOR = 16 };

	return table->used_bytes < table->limit_bytes ||
	       table->record_counts[kind] < table->limit_bytes / SHARE_DIVISOR / STACK_RECORD_BYTES;
}

static _Atomic ref *next_block(const void *ledger, ref at)
{
	return &((struct frame_block *)ledger_at(ledger, at))->next;
}

/* A full table still takes blocks for a while, since a deep stack may replace a shallow one. */
static ref take_block(struct stack_table *table)
{
	ref at = spare_take(&table->spare_blocks, next_block, table->ledger);

	if (!at && table->used_bytes < 2 * table->limit_bytes &&
	    (at = ledger_reserve(table->ledger, RECORD_FRAMES, 0)))
		table->used_bytes += (int64_t)sizeof(struct frame_block);
	return at;
}

/* Reuses the stack's blocks, and returns how many frames there was room for. */
static size_t store_frames(struct stack_table *table, struct stack *stack,
			   const struct stack_key *key)
{
	_Atomic ref *link = &stack->frames;
	size_t depth = 0;

	while (depth < key->depth) {
		bool is_new = !*link;
		ref at = is_new ? take_block(table) : *link;

		if (!at)
			return depth;
		struct frame_block *block = ledger_at(table->ledger, at);

		if (is_new)
			block->next = 0;
		for (int i = 0; i < FRAMES_PER_BLOCK && depth < key->depth; i++)
			atomic_store_explicit(&block->frames[i], key->frames[depth++],
					      memory_order_relaxed);
		atomic_store_explicit(link, at, memory_order_relaxed);
		link = &block->next;
	}
	ref rest = atomic_exchange(link, 0), last = rest;

	while (last && *next_block(table->ledger, last))
		last = *next_block(table->ledger, last);
	if (rest)
		spare_give(&table->spare_blocks, rest, next_block(table->ledger, last));
	return depth;
}

size_t stack_index_read_frames(const struct ledger_view *view, const struct stack *stack,
			       frame_t *frames)
{
	const struct frame_block *block = NULL;
	size_t depth = stack->depth;

	for (size_t i = 0; i < depth; i++) {
		if (i % FRAMES_PER_BLOCK == 0)
			block = view_find(view, block ? block->next : stack->frames, RECORD_FRAMES);
		if (!block || i == MAX_STACK_DEPTH)
			return i;
		frames[i] = block->frames[i % FRAMES_PER_BLOCK];
	}
	return depth;
}

/* Readers pass over the record until it has an id. */
static void fill(struct stack_table *table, ref at, const struct stack_key *key)
{
	struct stack *stack = stack_at(table, at);
	size_t depth = store_frames(table, stack, key);

	stack->record.key[STACK_POOL] = key->pool;
	stack->record.key[STACK_EVENT] = key->event;
	stack->depth = (uint16_t)depth;
	stack->is_complete = key->is_complete && depth == key->depth;
	for (ref block = stack->frames; block; block = *next_block(table->ledger, block))
		ledger_touch(table->ledger, block, sizeof(struct frame_block));
}

static struct stack_handle name(struct stack_table *table, ref at, int64_t id)
{
	stack_at(table, at)->id = id;
	ledger_touch(table->ledger, at, STACK_RECORD_BYTES);
	return handle_of(table, at);
}

/* These few are beyond the limit, since a full table needs them most. */
struct stack_handle stack_index_other(struct stack_table *table, enum stack_kind kind)
{
	struct ledger *ledger = table->ledger;
	_Atomic ref *other = &ledger->extension->others[kind];
	ref at = *other ? 0 : add_record(table, kind);

	if (at) {
		name(table, at, OTHER_STACK_ID);
		atomic_compare_exchange_strong(other, &(ref){ 0 }, at);
		ledger_touch(ledger, ledger->view.header->extension,
			     offsetof(struct extension, spare));
	}
	return handle_of(table, *other);
}

/* What is held now counts most, then what was held at the peak, and then what was ever allocated.
 */
static int64_t worth_of(const struct stack_table *table, const struct stack *stack)
{
	enum { PEAK_DIVISOR = 4 };
	bool has_peak = stack->peak_number == table->ledger->view.header->peak_number;
	amount level = stack_level(stack);
	int64_t held = level[BYTES] + stack->inherited_bytes +
		       (has_peak ? stack->bytes_at_peak / PEAK_DIVISOR : 0);

	if (level[COUNT] || held)
		return held;
	return -INT64_MAX / 2 + (int64_t)((uint64_t)stack->alloc.of[BYTES] / 4);
}

/* Takes the candidate that holds least and is not pinned. Returns 0 if there is none. */
static ref claim_weakest(struct stack_table *table, const ref candidates[CANDIDATES])
{
	ref weakest = 0;
	int64_t least = INT64_MAX;

	for (int i = 0; i < CANDIDATES; i++) {
		const struct stack *stack = candidates[i] ? stack_at(table, candidates[i]) : NULL;

		if (stack && !stack->pins && worth_of(table, stack) < least) {
			least = worth_of(table, stack);
			weakest = candidates[i];
		}
	}
	return weakest && atomic_compare_exchange_strong(&stack_at(table, weakest)->pins,
							 &(uint32_t){ 0 },
							 STACK_IS_BEING_REPLACED) ?
		       weakest :
		       0;
}

/* Every stack on the way down has a place that suits the new hash too, so no link changes. */
static struct stack_handle replace(struct stack_table *table, ref at, const struct stack_key *key,
				   uint64_t hash)
{
	struct stack *stack = stack_at(table, at);

	stack->id = 0;
	stack->hash = hash;
	stack_usage_of(stack)->generation++;
	stacks_empty(table, stack);
	fill(table, at, key);
	struct stack_handle handle = name(table, at, ++table->last_id);

	stack->pins -= STACK_IS_BEING_REPLACED;
	return handle;
}

struct stack_handle stack_index_find(struct stack_table *table, const struct stack_key *key)
{
	const uint64_t hash = hash_of(key);
	struct stack_handle other = stack_index_other(table, key->kind);
	_Atomic ref *link = &table->roots[key->kind];
	ref candidates[CANDIDATES] = { 0 }, fresh = 0;

	for (unsigned level = 0; other.at; level++) {
		ref at = *link;

		if (!at && !fresh && has_room(table, key->kind) &&
		    (fresh = add_record(table, key->kind))) {
			stack_at(table, fresh)->hash = hash;
			stack_at(table, fresh)->pins = STACK_IS_BEING_REPLACED;
			fill(table, fresh, key);
		}
		if (!at && !fresh)
			break;
		if (!at && atomic_compare_exchange_strong(link, &at, fresh)) {
			struct stack_handle handle = name(table, fresh, ++table->last_id);

			stack_at(table, fresh)->pins -= STACK_IS_BEING_REPLACED;
			return handle;
		}
		struct stack *stack = stack_at(table, at);
		struct stack_handle handle = handle_of(table, at);

		/* The generation is read first, and a replacement changes it after the hash. */
		if (stack->hash == hash)
			return stack->pins & STACK_IS_BEING_REPLACED ? other : handle;
		candidates[level % CANDIDATES] = at;
		link = &stack->record.branch[hash >> (63 - level % 64) & 1];
	}
	ref weakest = claim_weakest(table, candidates);

	return weakest ? replace(table, weakest, key, hash) : other;
}

/* A lane keeps its stack pinned for good. */
struct stack_handle stack_index_lane(struct stack_table *table, struct stack_handle handle,
				     ref thread)
{
	struct stack *stack = stack_at(table, handle.at);
	ref at;

	for (at = stack->next_lane; at; at = stack_at(table, at)->next_lane)
		if (stack_usage_of(stack_at(table, at))->thread == thread &&
		    stacks_is_current(table, handle))
			return handle_of(table, at);
	if (stack->pins++ & STACK_IS_BEING_REPLACED || !stacks_is_current(table, handle) ||
	    stack->id <= 0 || !stack_index_has_room_for_lanes(table) ||
	    !(at = add_record(table, STACK_OF_HEAP))) {
		stack->pins--;
		return handle;
	}
	struct stack *lane = stack_at(table, at);

	stack_usage_of(lane)->base = handle.at;
	stack_usage_of(lane)->thread = thread;
	/* Readers need falling serials, so the lane goes in before the first older one. */
	for (_Atomic ref *link = &stack->next_lane;;) {
		ref next = *link;

		lane->next_lane = next;
		if (next && stack_at(table, next)->record.serial > lane->record.serial)
			link = &stack_at(table, next)->next_lane;
		else if (atomic_compare_exchange_strong(link, &next, at))
			return name(table, at, stack->id);
	}
}
