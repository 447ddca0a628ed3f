#include "recorder/ranges.h"

/* A range as it was in one version of its tree. */
struct found {
	tree_version version;
	ref at;
	struct range_change range;
};

void ranges_start(struct range_table *table, struct stack_table *stacks)
{
	table->stacks = stacks;
	table->nodes = (struct item_pool){ .item_bytes = RANGE_NODE_BYTES,
					   .first_shift = 10,
					   .is_wiped_on_fork = true };
}

static struct range_tree tree_for(struct range_table *table, enum range_kind kind)
{
	return (struct range_tree){ &table->nodes, table->stacks->ledger,
				    kind == RANGE_OF_BLOCK ? &table->blocks : &table->mappings };
}

struct range_change ranges_change_of(const struct range *range)
{
	return (struct range_change){ .start = range->start,
				      .end = range->end,
				      .stamp = range->stamp,
				      .kind = range->record.key[RANGE_KIND],
				      .page_shift = range->page_shift,
				      .stack_kind = range->stack_kind,
				      .stack = { range->record.key[RANGE_STACK],
						 range->stack_generation } };
}

static struct found first_after(struct range_tree tree, uint64_t address)
{
	struct found found = { 0 };

	do {
		found.version = *tree.current;
		found.at = range_index_first_after(tree, found.version, address);
		if (found.at)
			found.range = ranges_change_of(ledger_at(tree.ledger, found.at));
	} while (*tree.current != found.version);
	return found;
}

bool ranges_find_after(struct range_table *table, uint64_t address, struct range_change *range)
{
	struct found found = first_after(tree_for(table, RANGE_OF_PROGRAM), address);

	*range = found.range;
	return found.at;
}

static void note_mapped_bytes(struct range_table *table, int64_t bytes, bool is_move)
{
	struct ledger *ledger = table->stacks->ledger;
	int64_t level_bytes = atomic_fetch_add(&ledger->view.header->mapped_bytes, bytes) + bytes;
	struct row *row = history_row_of_sum(ledger, SCOPE_MAPPED, &table->mapped_row);

	if (!row)
		return;
	counter_raise(&row->gauge.high_bytes, level_bytes);
	if (!is_move)
		counter_lower(&row->gauge.low_bytes, level_bytes);
}

/* Changes the figures of a range's stack by so many ranges and bytes. */
static void account(struct range_table *table, const struct range_change *of, int64_t count,
		    int64_t bytes, bool is_move)
{
	amount change = { count * COUNT_UNIT, bytes };

	if (of->kind != RANGE_OF_PROGRAM)
		return;
	if (bytes > 0)
		stacks_add(table->stacks, of->stack, 0, &(struct sample_weight){ change, 0 });
	else
		stacks_remove(table->stacks, of->stack, 0, &(struct sample_weight){ -change, 0 },
			      &(struct block_end){ .is_move = is_move });
	note_mapped_bytes(table, bytes, is_move);
}

void ranges_end_move(struct range_table *table, struct stack_handle stack)
{
	if (stack.at)
		account(table, &(struct range_change){ .kind = RANGE_OF_PROGRAM, .stack = stack },
			0, 0, false);
}

/* Returns 0 if the range is empty, or if there is no room. */
static ref make_record(struct range_table *table, const struct range_change *like, uint64_t start,
		       uint64_t end)
{
	const memory_order relaxed = memory_order_relaxed;
	struct ledger *ledger = table->stacks->ledger;

	if (start >= end)
		return 0;
	ref at = ledger_take_spare(ledger, &table->spare);

	if (!at && table->record_count < LIMIT_RANGES &&
	    (at = ledger_add_record(ledger, RECORD_RANGE)))
		table->record_count++;
	if (!at) {
		ledger_mark_degraded(ledger, DEGRADED_MAPPINGS);
		return 0;
	}
	struct range *range = ledger_at(ledger, at);
	const struct stack *stack = like->stack.at ? ledger_at(ledger, like->stack.at) : NULL;
	int64_t id = stack ? stack->id : 0;

	atomic_store_explicit(&range->start, start, relaxed);
	atomic_store_explicit(&range->end, end, relaxed);
	atomic_store_explicit(&range->stamp, like->stamp, relaxed);
	atomic_store_explicit(&range->stack_kind, like->stack_kind, relaxed);
	atomic_store_explicit(&range->page_shift, like->page_shift, relaxed);
	atomic_store_explicit(&range->stack_generation, like->stack.generation, relaxed);
	atomic_store_explicit(&range->record.key[RANGE_STACK], like->stack.at, relaxed);
	atomic_store_explicit(&range->record.key[RANGE_STACK_ID],
			      (uint32_t)(id && !stacks_is_current(table->stacks, like->stack) ?
						 OTHER_STACK_ID :
						 id),
			      relaxed);
	atomic_store_explicit(&range->record.key[RANGE_KIND], like->kind, memory_order_release);
	ledger_touch(ledger, at, sizeof(*range));
	return at;
}

static void drop_record(struct range_table *table, ref at)
{
	struct ledger *ledger = table->stacks->ledger;

	if (!at)
		return;
	((struct range *)ledger_at(ledger, at))->record.key[RANGE_KIND] = RANGE_SPARE;
	ledger_touch(ledger, at, sizeof(struct range));
	ledger_give_spare(ledger, &table->spare, at);
}

static enum swap_result swap(struct range_table *table, struct range_tree tree,
			     tree_version version, ref old, const ref new[2])
{
	enum swap_result result = range_index_swap(tree, version, old, new);

	drop_record(table, result == SWAP_DONE ? old : new[0]);
	drop_record(table, result == SWAP_DONE ? 0 : new[1]);
	if (result == SWAP_LACKS_MEMORY)
		ledger_mark_degraded(table->stacks->ledger, DEGRADED_MAPPINGS);
	return result;
}

/* Takes the change's addresses out of a range that overlaps them. */
static enum swap_result cut(struct range_table *table, struct range_tree tree,
			    const struct found *found, const struct range_change *change)
{
	const struct range_change *was = &found->range;
	ref parts[] = { make_record(table, was, was->start, change->start),
			make_record(table, was, change->end, was->end) };
	uint64_t left_bytes = (parts[0] ? change->start - was->start : 0) +
			      (parts[1] ? was->end - change->end : 0);
	enum swap_result result = swap(table, tree, found->version, found->at, parts);

	if (result == SWAP_DONE)
		account(table, was, !!parts[0] + !!parts[1] - 1,
			(int64_t)(left_bytes - (was->end - was->start)), change->is_move);
	return result;
}

void ranges_remove(struct range_table *table, const struct range_change *change)
{
	struct range_tree tree = tree_for(table, change->kind);

	for (uint64_t address = change->start; address < change->end;) {
		struct found found = first_after(tree, address);

		if (!found.at || found.range.start >= change->end)
			return;
		if (found.range.stamp >= change->stamp ||
		    cut(table, tree, &found, change) != SWAP_OVERTAKEN)
			address = found.range.end;
	}
}

/* Nothing overlaps the change in this version. */
static enum swap_result insert(struct range_table *table, struct range_tree tree,
			       tree_version version, const struct range_change *change)
{
	struct found previous =
		change->joins_previous ? first_after(tree, change->start - 1) : (struct found){ 0 };
	bool joins = previous.at && previous.range.end == change->start &&
		     previous.range.kind == change->kind &&
		     previous.range.stack.at == change->stack.at &&
		     previous.range.stack.generation == change->stack.generation;
	ref new[2] = { make_record(table, change, joins ? previous.range.start : change->start,
				   change->end) };
	enum swap_result result = new[0] ?
					  swap(table, tree, version, joins ? previous.at : 0, new) :
					  SWAP_LACKS_MEMORY;

	if (result == SWAP_DONE)
		account(table, change, !joins, (int64_t)(change->end - change->start),
			change->is_move);
	return result;
}

void ranges_add(struct range_table *table, const struct range_change *change)
{
	struct range_tree tree = tree_for(table, change->kind);

	for (;;) {
		struct found found = first_after(tree, change->start);

		if (found.at && found.range.start < change->end) {
			struct range_change replacing = *change;

			/* The kernel replaces in one step, so the moment between is no low. */
			replacing.is_move = true;
			if (cut(table, tree, &found, &replacing) == SWAP_LACKS_MEMORY)
				return;
		} else if (change->kind == RANGE_OF_PROGRAM && !change->stack.at) {
			ledger_mark_degraded(table->stacks->ledger, DEGRADED_MAPPINGS);
			return;
		} else if (insert(table, tree, found.version, change) != SWAP_OVERTAKEN) {
			return;
		}
	}
}
