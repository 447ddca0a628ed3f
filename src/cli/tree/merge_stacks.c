#include "cli/tree/merge_stacks.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "cli/common/array.h"
#include "cli/tree/shares.h"
#include "report/stack_text.h"
#include "report/tables.h"

/* So that an id survives tools that keep JSON's numbers as doubles. */
enum { ID_BITS = 52 };

/* A module of a member, in the merged snapshot. */
struct module_place {
	int64_t index;
	uint64_t hash;
};

struct merging {
	struct tree *tree;
	const struct tree_member *at_peak;
	struct module_place **modules; /* by member, and by the member's index of the module */
	struct stack_frame_row *frames;
	size_t frame_count;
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
	struct module_place *places =
		cli_must(arena_array(arena, shares.count + 1, sizeof(*places)));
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
		places[i] = (struct module_place){ (int64_t)index, hash };
		if (!i || share[-1].member != share->member)
			merging->modules[share->member - tree->members] = &places[i];
	}
	tree->merged.tables[TABLE_MODULES] = (struct table){ rows, count };
	free(shares.list);
}

static int64_t merged_id(const struct merging *merging, const struct tree_member *member,
			 enum table_id table, const void *row)
{
	const struct module_place *modules = merging->modules[member - merging->tree->members];
	const struct call_stack *stack = row;
	uint64_t hash = hash_text(hash_text(0, stack->pool), stack->event_name);

	if (!stack->id)
		return 0;
	if (table == TABLE_MAPPINGS)
		hash = hash_text(hash, ((const struct mapping_row *)row)->kind);
	for (const struct code_address *at = stack->addresses; at < stack->addresses + stack->depth;
	     at++) {
		/* The address of code made at run time means nothing to an unrelated process. */
		hash = hash_number(
			hash, at->module == NO_MODULE ?
				      (uint64_t)merging->tree->members[member->family].row->pid :
				      modules[at->module].hash);
		hash = hash_number(hash, at->offset);
	}
	return (int64_t)(hash >> (64 - ID_BITS) | 1);
}

/* Takes over the addresses, and the names that a dump may have. */
static struct call_stack copy_stack(struct merging *merging, const struct share *share)
{
	struct tree *tree = merging->tree;
	const struct module_place *modules = merging->modules[share->member - tree->members];
	struct call_stack stack = *(const struct call_stack *)share->row;
	struct code_address *addresses =
		cli_must(arena_array(&tree->merged.arena, stack.depth + 1, sizeof(*addresses)));
	size_t count;
	const struct stack_frame_row *frames =
		stack_text_frames(share->member->snapshot, stack.id, &count);

	for (size_t i = 0; i < stack.depth; i++) {
		addresses[i] = stack.addresses[i];
		if (addresses[i].module != NO_MODULE)
			addresses[i].module = modules[addresses[i].module].index;
	}
	for (size_t i = 0; i < count; i++) {
		merging->frames =
			array_grow(merging->frames, merging->frame_count, sizeof(*frames));
		merging->frames[merging->frame_count] = frames[i];
		merging->frames[merging->frame_count++].stack_id = share->id;
	}
	stack.id = share->id;
	stack.addresses = addresses;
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
	bool knows_inherited = false;
	double variance = 0;

	*sum = (struct stack_row){ .stack = copy_stack(merging, group.list), .complete = 1 };
	for (const struct share *share = group.list; share < group.list + group.count; share++) {
		const struct stack_row *row = share->row;
		double error = (double)MAX(row->current_bytes_error, 0);

		figure_add(&sum->count_alloc, row->count_alloc);
		figure_add(&sum->bytes_alloc, row->bytes_alloc);
		sum->complete &= row->complete == 1;
		knows_inherited |= row->inherited_bytes != FIGURE_NULL;
		if (share->member == merging->at_peak)
			figure_add(&sum->bytes_at_peak, row->bytes_at_peak);
		if (!share->member->row->in_total)
			continue;
		figure_add(&sum->current_count, row->current_count);
		figure_add(&sum->current_bytes, row->current_bytes);
		figure_add(&sum->samples, row->samples);
		variance += error * error;
	}
	sum->current_bytes_error = (int64_t)fmin(sqrt(variance), 0x1p62);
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

	for (const struct share *share = group.list; share < group.list + group.count; share++)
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
	table->rows =
		cli_must(arena_array(&merged->arena, shares.count + 1, table_specs[id].row_bytes));
	while (shares_next_group(shares, &group)) {
		void *row = table_row(merged, id, table->count);

		if (id == TABLE_STACKS)
			merge_heap_stack(merging, group, row);
		else if (!merge_mapping(merging, group, row))
			continue;
		table->count++;
	}
	free(shares.list);
}

static int compare_frames(const void *left, const void *right)
{
	const struct stack_frame_row *a = left, *b = right;

	return a->stack_id != b->stack_id ? ORDER(a->stack_id, b->stack_id) :
					    ORDER(a->depth, b->depth);
}

static void keep_frames(struct merging *merging)
{
	struct snapshot *merged = &merging->tree->merged;
	size_t count = merging->frame_count, row_bytes = sizeof(*merging->frames);

	if (!count)
		return;
	qsort(merging->frames, count, row_bytes, compare_frames);
	merged->tables[TABLE_STACK_FRAMES] =
		(struct table){ memcpy(cli_must(arena_array(&merged->arena, count, row_bytes)),
				       merging->frames, count * row_bytes),
				count };
	free(merging->frames);
}

static int compare_with_id(const void *id, const void *stack)
{
	return ORDER(*(const int64_t *)id, ((const struct call_stack *)stack)->id);
}

/* Returns false if the series is of a stack that the member's snapshot does not have. */
static bool identify_series(const struct merging *merging, struct share *share)
{
	const struct trend_row *trend = share->row;
	enum table_id id = trend->scope != SERIES_MAPPING ? TABLE_STACKS : TABLE_MAPPINGS;
	const struct table *table = &share->member->snapshot->tables[id];

	if (trend->stack_id == FIGURE_NULL)
		return true;
	const void *row = table->count ? bsearch(&trend->stack_id, table->rows, table->count,
						 table_specs[id].row_bytes, compare_with_id) :
					 NULL;

	if (row)
		share->id = merged_id(merging, share->member, id, row);
	return row;
}

static struct tree_growth merge_trend(struct shares group, struct trend_row *sum)
{
	struct tree_growth growth = { .members = group.count };
	int64_t rate = 0;

	*sum = *(const struct trend_row *)group.list->row;
	for (const struct share *share = group.list; share < group.list + group.count; share++) {
		const struct trend_row *row = share->row;

		if (row->trend == TREND_STEADY && sum->trend == TREND_UNKNOWN)
			*sum = *row;
		if (row->trend != TREND_GROWING)
			continue;
		if (!growth.growing++ || row->since_ns < sum->since_ns)
			*sum = *row;
		figure_add(&rate, row->growth_bytes_per_second);
		if (!growth.fastest ||
		    row->growth_bytes_per_second > growth.of_fastest->growth_bytes_per_second) {
			growth.fastest = share->member;
			growth.of_fastest = row;
		}
	}
	if (growth.growing)
		sum->growth_bytes_per_second = rate;
	if (sum->stack_id != FIGURE_NULL)
		sum->stack_id = group.list->id;
	return growth;
}

static void merge_trends(struct merging *merging)
{
	struct tree *tree = merging->tree;
	struct shares shares = shares_collect(tree, TABLE_TRENDS), group = { 0 };
	size_t kept = 0, count = 0;

	for (size_t i = 0; i < shares.count; i++)
		if (shares.list[i].member->row->in_total &&
		    identify_series(merging, &shares.list[i]))
			shares.list[kept++] = shares.list[i];
	shares.count = kept;
	shares_sort(shares);
	struct trend_row *rows =
		cli_must(arena_array(&tree->merged.arena, kept + 1, sizeof(*rows)));

	tree->growth = cli_must(arena_array(&tree->merged.arena, kept + 1, sizeof(*tree->growth)));
	for (; shares_next_group(shares, &group); count++)
		tree->growth[count] = merge_trend(group, &rows[count]);
	tree->merged.tables[TABLE_TRENDS] = (struct table){ rows, count };
	free(shares.list);
}

void merge_stacks(struct tree *tree, const struct tree_member *at_peak)
{
	struct merging merging = { .tree = tree, .at_peak = at_peak };

	merge_modules(&merging);
	merge_table(&merging, TABLE_STACKS);
	merge_table(&merging, TABLE_MAPPINGS);
	keep_frames(&merging);
	merge_trends(&merging);
}
