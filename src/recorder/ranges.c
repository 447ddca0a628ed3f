/* Each tree is a treap: ordered by address, with a hash of a record's ref as its priority. */
#include "recorder/ranges.h"

enum { LOWER, HIGHER };

static ref follow(const _Atomic ref *link)
{
	return atomic_load_explicit(link, memory_order_relaxed);
}

static void set_link(_Atomic ref *link, ref at)
{
	atomic_store_explicit(link, at, memory_order_relaxed);
}

static void set_address(_Atomic uint64_t *address, uint64_t value)
{
	atomic_store_explicit(address, value, memory_order_release);
}

static uint32_t priority_of(ref at)
{
	uint64_t mixed = at * UINT64_C(0x9e3779b97f4a7c15);

	return (uint32_t)((mixed ^ mixed >> 32) * UINT64_C(0xbf58476d1ce4e5b9) >> 32);
}

/* The link to the lowest range that ends after the address, or NULL. */
static _Atomic ref *first_after(const struct ledger *ledger, _Atomic ref *link, uint64_t address)
{
	_Atomic ref *found = NULL;

	while (follow(link)) {
		struct range *range = ledger_at(ledger, follow(link));
		bool ends_after = range->end > address;

		if (ends_after)
			found = link;
		link = &range->record.branch[ends_after ? LOWER : HIGHER];
	}
	return found;
}

static void insert(const struct ledger *ledger, _Atomic ref *link, ref at)
{
	struct range *new = ledger_at(ledger, at);
	_Atomic ref *ends[] = { &new->record.branch[LOWER], &new->record.branch[HIGHER] };

	while (follow(link) && priority_of(follow(link)) > priority_of(at)) {
		struct range *range = ledger_at(ledger, follow(link));

		link = &range->record.branch[new->start > range->start];
	}
	/* What hung here is split into the new range's two branches. */
	for (ref rest = follow(link); rest;) {
		struct range *range = ledger_at(ledger, rest);
		int side = range->start > new->start;

		set_link(ends[side], rest);
		ends[side] = &range->record.branch[!side];
		rest = follow(ends[side]);
	}
	set_link(ends[LOWER], 0);
	set_link(ends[HIGHER], 0);
	set_link(link, at);
}

static void erase(struct range_table *table, const struct ledger *ledger, _Atomic ref *link)
{
	ref at = follow(link);
	struct range *old = ledger_at(ledger, at);
	ref sides[] = { follow(&old->record.branch[LOWER]), follow(&old->record.branch[HIGHER]) };

	while (sides[LOWER] && sides[HIGHER]) {
		int side = priority_of(sides[HIGHER]) > priority_of(sides[LOWER]);

		set_link(link, sides[side]);
		link = &((struct range *)ledger_at(ledger, sides[side]))->record.branch[!side];
		sides[side] = follow(link);
	}
	set_link(link, sides[LOWER] | sides[HIGHER]);
	set_link(&old->record.key[RANGE_KIND], RANGE_SPARE);
	set_link(&old->record.branch[LOWER], table->spare);
	table->spare = at;
}

struct range_change ranges_change_of(const struct range *range)
{
	return (struct range_change){ range->start,
				      range->end,
				      range->stamp,
				      range->record.key[RANGE_KIND],
				      range->stack_kind,
				      { range->record.key[RANGE_STACK],
					range->record.key[RANGE_STACK_ID] },
				      false };
}

/* Changes the figures of a range's stack by so many ranges and bytes. */
static void account(struct stack_table *stacks, const struct range_change *of, int64_t count,
		    int64_t bytes)
{
	struct ledger_header *header = stacks->ledger->view.header;
	amount change = { count * COUNT_UNIT, bytes };

	if (of->kind != RANGE_OF_PROGRAM)
		return;
	if (bytes > 0)
		stacks_add(stacks, of->stack, of->stack_kind, (struct sample_weight){ change, 0 });
	else
		stacks_remove(stacks, of->stack, of->stack_kind,
			      (struct sample_weight){ -change, 0 });
	atomic_store_explicit(&header->mapped_bytes, header->mapped_bytes + bytes,
			      memory_order_relaxed);
}

static _Atomic ref *root_for(struct range_table *table, const struct range_change *change)
{
	return change->kind == RANGE_OF_BLOCK ? &table->blocks : &table->mappings;
}

/* Nothing overlaps it. Returns false if there is no room. */
static bool add_record(struct range_table *table, struct ledger *ledger,
		       const struct range_change *change)
{
	ref at = table->spare;

	if (at)
		table->spare =
			follow(&((struct range *)ledger_at(ledger, at))->record.branch[LOWER]);
	else if (table->record_count < LIMIT_RANGES &&
		 (at = ledger_add_record(ledger, RECORD_RANGE)))
		table->record_count++;
	if (!at) {
		ledger_mark_degraded(ledger, DEGRADED_MAPPINGS);
		return false;
	}
	struct range *range = ledger_at(ledger, at);

	set_address(&range->start, change->start);
	set_address(&range->end, change->end);
	range->stamp = change->stamp;
	range->stack_kind = change->stack_kind;
	set_link(&range->record.key[RANGE_STACK], change->stack.at);
	set_link(&range->record.key[RANGE_STACK_ID], change->stack.id);
	atomic_store_explicit(&range->record.key[RANGE_KIND], change->kind, memory_order_release);
	insert(ledger, root_for(table, change), at);
	return true;
}

/* Takes the part from `start` to `end`, which it overlaps, out of the range at the link. */
static void cut(struct range_table *table, struct stack_table *stacks, _Atomic ref *link,
		uint64_t start, uint64_t end)
{
	struct range *range = ledger_at(stacks->ledger, follow(link));
	struct range_change was = ranges_change_of(range), above = was;
	int64_t count = 0, left_bytes = 0;

	above.start = end;
	if (was.start < start) {
		set_address(&range->end, start);
		left_bytes = (int64_t)(start - was.start);
		if (was.end > end && add_record(table, stacks->ledger, &above)) {
			count = 1;
			left_bytes += (int64_t)(was.end - end);
		}
	} else if (was.end > end) {
		set_address(&range->start, end);
		left_bytes = (int64_t)(was.end - end);
	} else {
		erase(table, stacks->ledger, link);
		count = -1;
	}
	account(stacks, &was, count, left_bytes - (int64_t)(was.end - was.start));
}

static void remove_older(struct range_table *table, struct stack_table *stacks,
			 const struct range_change *change, uint64_t stamp)
{
	_Atomic ref *link;

	for (uint64_t at = change->start;
	     at < change->end &&
	     (link = first_after(stacks->ledger, root_for(table, change), at));) {
		const struct range *range = ledger_at(stacks->ledger, follow(link));

		if (range->start >= change->end)
			return;
		at = range->end;
		if (range->stamp < stamp)
			cut(table, stacks, link, change->start, change->end);
	}
}

void ranges_remove(struct range_table *table, struct stack_table *stacks,
		   const struct range_change *change)
{
	remove_older(table, stacks, change, change->stamp);
}

const struct range *ranges_find(struct range_table *table, const struct ledger *ledger,
				uint64_t address)
{
	const _Atomic ref *link = first_after(ledger, &table->mappings, address);
	const struct range *range = link ? ledger_at(ledger, follow(link)) : NULL;

	return range && range->start <= address ? range : NULL;
}

static bool join_previous(struct range_table *table, const struct ledger *ledger,
			  const struct range_change *change)
{
	struct range *previous = (struct range *)ranges_find(table, ledger, change->start - 1);

	if (!previous || previous->record.key[RANGE_KIND] != change->kind ||
	    previous->record.key[RANGE_STACK_ID] != change->stack.id)
		return false;
	set_address(&previous->end, change->end);
	return true;
}

void ranges_add(struct range_table *table, struct stack_table *stacks,
		const struct range_change *change)
{
	int64_t bytes = (int64_t)(change->end - change->start);

	remove_older(table, stacks, change, UINT64_MAX);
	if (change->kind == RANGE_OF_PROGRAM && !change->stack.at)
		ledger_mark_degraded(stacks->ledger, DEGRADED_MAPPINGS);
	else if (change->joins_previous && join_previous(table, stacks->ledger, change))
		account(stacks, change, 0, bytes);
	else if (add_record(table, stacks->ledger, change))
		account(stacks, change, 1, bytes);
}

void ranges_replace(struct range_table *table, struct stack_table *stacks,
		    const struct range_change *old, const struct range_change *new)
{
	struct stack *stack =
		new->stack.at ? stacks_resolve(stacks, new->stack, new->stack_kind) : NULL;
	int64_t low_bytes = stack ? counter_load(&stack->gauge.low_bytes) : 0;

	ranges_remove(table, stacks, old);
	ranges_add(table, stacks, new);
	if (!stack)
		return;
	int64_t level_bytes = counter_load(&stack->current.of[BYTES]);

	atomic_store_explicit(&stack->gauge.low_bytes,
			      level_bytes < low_bytes ? level_bytes : low_bytes,
			      memory_order_relaxed);
}
