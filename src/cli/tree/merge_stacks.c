#include "cli/tree/merge_stacks.h"

#include <string.h>
#include <sys/param.h>

#include "cli/common/array.h"
#include "cli/symbols/frame_names.h"
#include "cli/symbols/stack_names.h"
#include "cli/tree/shares.h"
#include "report/line_ranking.h"
#include "report/tables.h"

/* So that an id survives tools that keep JSON's numbers as doubles. */
enum { ID_BITS = 52 };

struct merging {
	struct tree *tree;
	const struct tree_member *at_peak;
	const struct module_row ***modules; /* by member, and by the member's index of the module */
	uint64_t *hashes;		    /* of the merged modules */
};

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
	hash = (hash ^ number) * UINT64_C(0x9e3779b97f4a7c15);
	return (hash ^ hash >> 29) * UINT64_C(0xbf58476d1ce4e5b9) + 1;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = hash_number(hash, (unsigned char)*text);
	return hash_number(hash, 0);
}

/* A build is the same wherever it was loaded from. */
static uint64_t hash_module(const struct module_row *module)
{
	if (module->build_id)
		return hash_text(0, module->build_id);
	return hash_number(hash_number(hash_text(0, module->module), module->file_bytes),
			   module->file_mtime_ns);
}

static void merge_modules(struct merging *merging)
{
	struct tree *tree = merging->tree;
	struct arena *arena = &tree->merged.arena;
	struct shares shares = shares_collect(tree, TABLE_MODULES);
	struct module_row *rows = cli_must(arena_array(arena, shares.count + 1, sizeof(*rows)));
	const struct module_row **places =
		cli_must(arena_array(arena, shares.count + 1, sizeof(void *)));
	uint64_t *hashes = cli_must(arena_array(arena, shares.count + 1, sizeof(*hashes)));
	size_t count = 0;

	merging->modules = cli_must(arena_array(arena, tree->count, sizeof(void *)));
	for (size_t i = 0; i < shares.count; i++) {
		const struct share *share = &shares.list[i];
		uint64_t hash = hash_module(share->row);
		size_t index = 0;

		while (index < count && hashes[index] != hash)
			index++;
		if (index == count) {
			hashes[count] = hash;
			rows[count++] = *(const struct module_row *)share->row;
		}
		places[i] = &rows[index];
		if (!i || share[-1].member != share->member)
			merging->modules[share->member - tree->members] = &places[i];
	}
	merging->hashes = hashes;
	tree->merged.tables[TABLE_MODULES] = (struct table){ rows, count };
	free(shares.list);
}

static const struct module_row *merged_module(const struct merging *merging,
					      const struct tree_member *member,
					      const struct frame *frame)
{
	const struct module_row *own = member->snapshot->tables[TABLE_MODULES].rows;

	return frame->module ?
		       merging->modules[member - merging->tree->members][frame->module - own] :
		       NULL;
}

static int64_t merged_id(const struct merging *merging, const struct tree_member *member,
			 enum table_id table, const void *row)
{
	const struct module_row *modules = merging->tree->merged.tables[TABLE_MODULES].rows;
	const struct call_stack *stack = row;
	uint64_t hash = hash_text(hash_text(0, stack->pool), stack->event_name);

	if (!stack->id)
		return 0;
	if (table == TABLE_MAPPINGS)
		hash = hash_text(hash, ((const struct mapping_row *)row)->kind);
	if (table == TABLE_OBJECTS)
		hash = hash_text(hash, table_specs[table].name);
	for (size_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->runtime == RUNTIME_PYTHON)
			hash = hash_number(hash_text(hash_text(hash, frame->function), frame->file),
					   frame->line);
		else if (frame->module)
			hash = hash_number(
				hash,
				merging->hashes[merged_module(merging, member, frame) - modules]);
		/* The address of code made at run time means nothing to an unrelated process. */
		else
			hash = hash_number(hash, merging->tree->members[member->family].row->pid);
		hash = hash_number(hash, frame->offset);
	}
	return (int64_t)(hash >> (64 - ID_BITS) | 1);
}

/* Each process has a perf map of its own. */
static void name_in_member(const struct tree_member *member, const struct frame *frame)
{
	struct name_request request = { 0 };
	struct stat ledger;

	if (!member->snapshot->frames.namer) {
		if (member->path && stat(member->path, &ledger) == 0) {
			request.owner = ledger.st_uid;
			request.running_pid =
				member->row->state == PROCESS_RUNNING ? member->row->pid : 0;
		}
		stacks_name_lazily(member->snapshot, &request);
	}
	frame_named(member->snapshot, frame);
}

/* Takes over the names that a dump may have. */
static struct frame *copy_frame(struct merging *merging, const struct tree_member *member,
				const struct frame *frame)
{
	struct snapshot *merged = &merging->tree->merged;

	if (frame->runtime == RUNTIME_JIT)
		name_in_member(member, frame);
	struct frame key = *frame;

	key.module = merged_module(merging, member, frame);
	key.inlined_into = NULL;
	key.is_searched = !key.module;
	struct frame *copy = cli_must(frame_intern(merged, key));

	if (frame->function && (!copy->function || (frame->inlined_into && !copy->inlined_into)))
		frame_copy_names(&merged->arena, copy, frame, false);
	return copy;
}

static struct call_stack copy_stack(struct merging *merging, const struct share *share)
{
	struct call_stack stack = *(const struct call_stack *)share->row;
	struct frame **frames =
		cli_must(arena_array(&merging->tree->merged.arena, stack.depth, sizeof(void *)));

	for (size_t i = 0; i < stack.depth; i++)
		frames[i] = copy_frame(merging, share->member, stack.frames[i]);
	stack.id = share->id;
	stack.frames = frames;
	stack.charged = NULL;
	return stack;
}

static struct holding heap_bytes_of(const struct share *share, struct shares group)
{
	const struct stack_row *row = share->row;

	(void)group;
	return (struct holding){ row->current_bytes, row->inherited_bytes };
}

static void merge_heap_stack(struct merging *merging, struct shares group, struct stack_row *sum)
{
	bool knows_inherited = false, knows_usage = true;
	struct error_sum error = { 0 }, count_error = { 0 };
	struct lifetime_sum lifetime = { 0 };

	*sum = (struct stack_row){ .stack = copy_stack(merging, group.list), .complete = 1 };
	array_each(share, group.list, group.count) {
		const struct stack_row *row = share->row;

		figure_add(&sum->count_alloc, row->count_alloc);
		figure_add(&sum->bytes_alloc, row->bytes_alloc);
		figure_add(&sum->count_temporary, row->count_temporary);
		error_sum_add(&count_error, MAX(row->count_alloc_error, 0), -1);
		lifetime_sum_add(&lifetime, row);
		knows_usage &= row->count_temporary != FIGURE_NULL;
		sum->complete &= row->complete == 1;
		knows_inherited |= row->inherited_bytes != FIGURE_NULL;
		if (share->member == merging->at_peak)
			figure_add(&sum->bytes_at_peak, row->bytes_at_peak);
		if (!share->member->row->in_total)
			continue;
		figure_add(&sum->current_count, row->current_count);
		figure_add(&sum->current_bytes, row->current_bytes);
		figure_add(&sum->samples, row->samples);
		error_sum_add(&error, MAX(row->current_bytes_error, 0), row->samples);
	}
	sum->current_bytes_error = error_sum_total(error);
	sum->count_alloc_error = knows_usage ? error_sum_total(count_error) : FIGURE_NULL;
	sum->count_temporary = knows_usage ? sum->count_temporary : FIGURE_NULL;
	sum->mean_lifetime_ns = lifetime_sum_mean_ns(lifetime);
	if (!merging->at_peak)
		sum->bytes_at_peak = sum->current_bytes;
	sum->inherited_bytes = knows_inherited ?
				       shares_inherited_once(merging->tree, group, heap_bytes_of) :
				       FIGURE_NULL;
}

static int64_t mapping_figure(const struct share *share, bool in_bytes)
{
	const struct mapping_row *row = share ? share->row : NULL;

	return row ? MAX(in_bytes ? row->mapped_bytes : row->count, 0) : 0;
}

/*
 * A ledger does not say which mappings were inherited. As much as the parent has from the same
 * stack is taken to be so. Without the parent's ledger, only shared mappings are.
 */
static struct holding mapping_holding(const struct share *share, struct shares group, bool in_bytes)
{
	const struct tree_member *parent = share->member->forked_from;
	const char *kind = ((const struct mapping_row *)share->row)->kind;
	int64_t all = mapping_figure(share, in_bytes), inherited = 0;

	if (parent)
		inherited = MIN(all, mapping_figure(shares_find(group, parent), in_bytes));
	else if (kind && !strcmp(kind, "shared"))
		inherited = all;
	return (struct holding){ all - inherited, inherited };
}

static struct holding mapping_count_of(const struct share *share, struct shares group)
{
	return mapping_holding(share, group, false);
}

static struct holding mapping_bytes_of(const struct share *share, struct shares group)
{
	return mapping_holding(share, group, true);
}

static int64_t mapping_total(const struct tree *tree, struct shares group, holding_fn *holding_of)
{
	int64_t total = shares_inherited_once(tree, group, holding_of);

	array_each(share, group.list, group.count)
		if (share->member->row->in_total)
			figure_add(&total, holding_of(share, group).own);
	return total;
}

static bool merge_mapping(struct merging *merging, struct shares group, struct mapping_row *sum)
{
	*sum = (struct mapping_row){
		.kind = ((const struct mapping_row *)group.list->row)->kind,
		.count = mapping_total(merging->tree, group, mapping_count_of),
		.mapped_bytes = mapping_total(merging->tree, group, mapping_bytes_of),
		.resident_bytes = FIGURE_NULL,
	};
	if (sum->mapped_bytes)
		sum->stack = copy_stack(merging, group.list);
	return sum->mapped_bytes;
}

static void merge_table(struct merging *merging, enum table_id id)
{
	struct snapshot *merged = &merging->tree->merged;
	struct shares shares = shares_collect(merging->tree, id), group = { 0 };
	struct table *table = &merged->tables[id];

	for (size_t i = 0; i < shares.count; i++)
		shares.list[i].id =
			merged_id(merging, shares.list[i].member, id, shares.list[i].row);
	shares_sort(shares);
	cli_must(table_reserve(merged, id, shares.count));
	while (shares_next_group(shares, &group)) {
		void *row = table_row(merged, id, table->count);

		if (id != TABLE_MAPPINGS)
			merge_heap_stack(merging, group, row);
		else if (!merge_mapping(merging, group, row))
			continue;
		table->count++;
	}
	free(shares.list);
}

/* Returns false if the series is of a stack that the member's snapshot does not have. */
static bool identify_series(const struct merging *merging, struct share *share)
{
	const struct trend_row *trend = share->row;
	const struct snapshot *snapshot = share->member->snapshot;

	if (trend->stack_id == FIGURE_NULL)
		return true;
	const struct call_stack *stack = stack_find(snapshot, trend->stack_id);

	if (stack)
		share->id = merged_id(merging, share->member, stack_table(snapshot, stack), stack);
	return stack;
}

static void merge_trend(struct shares group, struct trend_row *sum)
{
	int64_t rate = 0;

	*sum = *(const struct trend_row *)group.list->row;
	array_each(share, group.list, group.count) {
		const struct trend_row *row = share->row;

		figure_add(&rate, row->growth_bytes_per_second);
		if (row->trend > sum->trend ||
		    (row->trend == TREND_GROWING && row->since_ns < sum->since_ns))
			*sum = *row;
	}
	if (sum->trend == TREND_GROWING)
		sum->growth_bytes_per_second = rate;
	if (sum->stack_id != FIGURE_NULL)
		sum->stack_id = group.list->id;
}

static void merge_trends(struct merging *merging)
{
	struct tree *tree = merging->tree;
	struct shares shares = shares_collect(tree, TABLE_TRENDS), group = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < shares.count; i++)
		if (shares.list[i].member->row->in_total &&
		    identify_series(merging, &shares.list[i]))
			shares.list[kept++] = shares.list[i];
	shares.count = kept;
	shares_sort(shares);
	cli_must(table_reserve(&tree->merged, TABLE_TRENDS, kept));
	while (shares_next_group(shares, &group))
		merge_trend(group, table_add(&tree->merged, TABLE_TRENDS));
	free(shares.list);
}

void merge_stacks(struct tree *tree, const struct tree_member *at_peak)
{
	struct merging merging = { .tree = tree, .at_peak = at_peak };

	merge_modules(&merging);
	merge_table(&merging, TABLE_STACKS);
	merge_table(&merging, TABLE_MAPPINGS);
	merge_table(&merging, TABLE_OBJECTS);
	merge_trends(&merging);
}
