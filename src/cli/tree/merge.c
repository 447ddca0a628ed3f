#include "cli/tree/merge.h"

#include <string.h>
#include <sys/param.h>

#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/tree/merge_stacks.h"
#include "cli/tree/shares.h"
#include "report/notes.h"
#include "report/tables.h"

static struct holding count_of(const struct share *share, struct shares group)
{
	const struct summary_row *row = share->row;

	(void)group;
	return (struct holding){ row->current_count, row->inherited_count };
}

static struct holding bytes_of(const struct share *share, struct shares group)
{
	const struct summary_row *row = share->row;

	(void)group;
	return (struct holding){ row->current_bytes, row->inherited_bytes };
}

static void add_current(struct summary_row *sum, const struct summary_row *row)
{
	figure_add(&sum->current_count, row->current_count);
	figure_add(&sum->current_bytes, row->current_bytes);
	figure_add(&sum->current_bytes_error, row->current_bytes_error);
	figure_add(&sum->orphan_count, row->orphan_count);
	figure_add(&sum->orphan_bytes, row->orphan_bytes);
	figure_add(&sum->threads_live, row->threads_live);
	figure_add(&sum->inherited_free_count, row->inherited_free_count);
	figure_add(&sum->inherited_free_bytes, row->inherited_free_bytes);
}

static void add_past(struct summary_row *sum, const struct summary_row *row)
{
	figure_add(&sum->count_alloc, row->count_alloc);
	figure_add(&sum->bytes_alloc, row->bytes_alloc);
	figure_add(&sum->lifetime_count_alloc, row->lifetime_count_alloc);
	figure_add(&sum->lifetime_bytes_alloc, row->lifetime_bytes_alloc);
	figure_add(&sum->threads_exited, row->threads_exited);
	sum->high_count = MAX(sum->high_count, row->high_count);
	if (row->high_bytes > sum->high_bytes) {
		sum->high_bytes = row->high_bytes;
		sum->high_bytes_error = row->high_bytes_error;
		sum->high_ns = row->high_ns;
	}
	sum->last_active_ns = MAX(sum->last_active_ns, row->last_active_ns);
}

/* The blocks of a process that has ended count as freed. */
static void derive_the_rest(struct summary_row *sum)
{
	sum->count_free = sum->count_alloc - sum->current_count;
	sum->bytes_free = sum->bytes_alloc - sum->current_bytes;
	sum->lifetime_count_free = MAX(sum->lifetime_count_alloc - sum->current_count, 0);
	sum->lifetime_bytes_free = MAX(sum->lifetime_bytes_alloc - sum->current_bytes, 0);
	sum->high_count = MAX(sum->high_count, sum->current_count);
	if (sum->current_bytes > sum->high_bytes) {
		sum->high_bytes = sum->current_bytes;
		sum->high_bytes_error = 0;
		sum->high_ns = 0;
	}
}

static void merge_summary(const struct tree *tree, struct shares group, struct summary_row *sum)
{
	const struct summary_row *first = group.list->row;
	bool knows_inherited = false;

	*sum = (struct summary_row){ .pool = first->pool,
				     .user = first->user,
				     .host = first->host,
				     .event_name = first->event_name,
				     .high_realloc_bytes = FIGURE_NULL,
				     .mapped_bytes = FIGURE_NULL,
				     .resident_bytes = FIGURE_NULL,
				     .high_resident_bytes = FIGURE_NULL,
				     .parent_pid = FIGURE_NULL };
	array_each(share, group.list, group.count) {
		const struct summary_row *row = share->row;

		add_past(sum, row);
		if (share->member->row->in_total)
			add_current(sum, row);
		knows_inherited |= row->inherited_bytes != FIGURE_NULL;
	}
	derive_the_rest(sum);
	sum->inherited_count =
		knows_inherited ? shares_inherited_once(tree, group, count_of) : FIGURE_NULL;
	sum->inherited_bytes =
		knows_inherited ? shares_inherited_once(tree, group, bytes_of) : FIGURE_NULL;
}

static void merge_handoff(struct shares group, struct handoff_row *sum)
{
	*sum = *(const struct handoff_row *)group.list->row;
	for (size_t i = 1; i < group.count; i++) {
		const struct handoff_row *row = group.list[i].row;

		figure_add(&sum->count, row->count);
		figure_add(&sum->bytes, row->bytes);
		figure_add(&sum->lifetime_count, row->lifetime_count);
		figure_add(&sum->lifetime_bytes, row->lifetime_bytes);
	}
}

static void merge_size(struct shares group, struct size_row *sum)
{
	const struct size_row *first = group.list->row;

	*sum = (struct size_row){ .low_bytes = first->low_bytes, .high_bytes = first->high_bytes };
	array_each(share, group.list, group.count) {
		const struct size_row *row = share->row;

		figure_add(&sum->count_alloc, row->count_alloc);
		if (share->member->row->in_total)
			figure_add(&sum->current_count, row->current_count);
	}
}

/* A variable describes the tree only if no member has another value for it. */
static bool merge_variable(struct shares group, struct variable_row *merged)
{
	*merged = *(const struct variable_row *)group.list->row;
	for (size_t i = 1; i < group.count; i++)
		if (!is_same_text(((const struct variable_row *)group.list[i].row)->value,
				  merged->value))
			return false;
	return true;
}

static void merge_table(struct tree *tree, enum table_id id)
{
	struct shares shares = shares_collect(tree, id), group = { 0 };
	struct table *table = &tree->merged.tables[id];

	shares_sort(shares);
	cli_must(table_reserve(&tree->merged, id, shares.count));
	while (shares_next_group(shares, &group)) {
		void *row = table_row(&tree->merged, id, table->count);

		if (id == TABLE_HANDOFFS)
			merge_handoff(group, row);
		else if (id == TABLE_SIZES)
			merge_size(group, row);
		else if (id != TABLE_VARIABLES)
			merge_summary(tree, group, row);
		else if (!merge_variable(group, row))
			continue;
		table->count++;
	}
	free(shares.list);
}

/* Pools and events tell blocks apart that the global row cannot, so their sums may show more. */
static void refine_inherited(struct snapshot *merged, enum table_id parts)
{
	struct summary_row *total = merged->tables[TABLE_GLOBAL].rows;
	int64_t count = 0, bytes = 0;

	if (total->inherited_bytes == FIGURE_NULL)
		return;
	table_each(const struct summary_row, part, merged, parts) {
		figure_add(&count, part->inherited_count);
		figure_add(&bytes, part->inherited_bytes);
	}
	total->inherited_count = MAX(total->inherited_count, count);
	total->inherited_bytes = MAX(total->inherited_bytes, bytes);
}

static int64_t sum_of_pss(const struct tree *tree)
{
	int64_t bytes = 0;

	table_each(const struct process_row, row, &tree->merged, TABLE_PROCESSES) {
		if (row->state == PROCESS_RUNNING && row->pss_bytes == FIGURE_NULL)
			return FIGURE_NULL;
		figure_add(&bytes, row->pss_bytes);
	}
	return bytes ? bytes : FIGURE_NULL;
}

static void add_warning(struct snapshot *merged, const char *text)
{
	for (size_t i = 0; i < merged->warning_count; i++)
		if (!strcmp(merged->warnings[i], text))
			return;
	merged->warnings[merged->warning_count++] = text;
}

static void merge_warnings(struct tree *tree)
{
	size_t room = SPARE_WARNINGS + 1;

	for (size_t i = 0; i < tree->count; i++)
		room += tree->members[i].snapshot ? tree->members[i].snapshot->warning_count : 0;
	tree->merged.warnings = cli_must(arena_array(&tree->merged.arena, room, sizeof(char *)));
	array_each(member, tree->members, tree->count) {
		if (!member->snapshot)
			continue;
		for (size_t i = 0; i < member->snapshot->warning_count; i++)
			add_warning(&tree->merged, member->snapshot->warnings[i]);
		if (member->row->in_total && member->row->inherited_bytes == FIGURE_NULL &&
		    snapshot_is_forked(member->snapshot))
			add_warning(
				&tree->merged,
				"some processes do not know what they inherited (after _Fork or "
				"clone, or with an older library), so the total may lack that");
	}
}

/* The first member names the tree, and one that is in the total says what state it is in. */
static void merge_heading(struct tree *tree)
{
	struct snapshot *merged = &tree->merged;
	const struct tree_member *first = tree->members;

	merged->pid = first->row->pid;
	merged->command = first->row->command;
	merged->start_ns = first->row->start_ns;
	merged->reason = REASONS;
	merged->omitted = tree->omitted;
	array_each(member, first, tree->count) {
		const struct snapshot *own = member->snapshot;

		if (!own)
			continue;
		merged->time_ns = MAX(merged->time_ns, own->time_ns);
		if (merged->reason == REASONS && member->row->in_total)
			merged->reason = own->reason;
		merged->ledger_version = MAX(merged->ledger_version, own->ledger_version);
		figure_add(&merged->clamps, own->clamps);
	}
	if (merged->reason == REASONS)
		merged->reason = REASON_LIVE;
}

static void add_unknown_allocator(struct snapshot *merged)
{
	struct malloc_summary_row *row = cli_must(table_make(merged, TABLE_MALLOC_SUMMARY, 1));

	*row = (struct malloc_summary_row){
		FIGURE_NULL, FIGURE_NULL, FIGURE_NULL, FIGURE_NULL, FIGURE_NULL, FIGURE_NULL, 0
	};
}

static const struct tree_member *member_at_peak(const struct tree *tree)
{
	const struct summary_row *total = snapshot_global(&tree->merged);

	for (size_t i = 0; total->high_bytes > total->current_bytes && i < tree->count; i++)
		if (tree->members[i].row->high_bytes == total->high_bytes)
			return &tree->members[i];
	return NULL;
}

static int64_t sum_of_mappings(const struct tree *tree)
{
	bool is_known = false;
	int64_t bytes = 0;

	for (size_t i = 0; i < tree->count; i++)
		is_known |= tree->members[i].row->mapped_bytes != FIGURE_NULL;
	table_each(const struct mapping_row, row, &tree->merged, TABLE_MAPPINGS)
		figure_add(&bytes, row->mapped_bytes);
	return is_known && !(tree->omitted & OMIT_STACKS) ? bytes : FIGURE_NULL;
}

void merge_members(struct tree *tree)
{
	struct snapshot *merged = &tree->merged;

	merge_heading(tree);
	merge_warnings(tree);
	for (enum table_id table = 0; table < TABLE_THREAD; table++)
		merge_table(tree, table);
	merge_table(tree, TABLE_HANDOFFS);
	merge_table(tree, TABLE_SIZES);
	merge_table(tree, TABLE_VARIABLES);
	add_unknown_allocator(merged);
	merge_stacks(tree, member_at_peak(tree));
	struct summary_row *total = merged->tables[TABLE_GLOBAL].rows;

	refine_inherited(merged, TABLE_POOL);
	refine_inherited(merged, TABLE_GLOBAL_BY_EVENT);
	total->mapped_bytes = sum_of_mappings(tree);
	total->resident_bytes = sum_of_pss(tree);
	total->resident_ns = total->resident_bytes == FIGURE_NULL ? 0 : merged->time_ns;
	total->parent_pid = tree->members->row->parent_pid;
}
