#include "cli/commands/changes.h"

#include <string.h>

#include "base/texts.h"
#include "cli/common/array.h"
#include "report/resident_parts.h"
#include "report/tables.h"

static bool is_other_build(const struct module_row *a, const struct module_row *b)
{
	if (strcmp(basename(a->module), basename(b->module)) != 0)
		return false;
	if (a->build_id && b->build_id)
		return strcmp(a->build_id, b->build_id) != 0;
	/* jq rounds the time as it passes a dump on. */
	return a->file_bytes != b->file_bytes ||
	       (double)a->file_mtime_ns != (double)b->file_mtime_ns;
}

static bool ran_other_builds(const struct snapshot sides[SIDES])
{
	table_each(const struct module_row, old, &sides[OLD], TABLE_MODULES)
		table_each(const struct module_row, new, &sides[NEW], TABLE_MODULES)
			if (is_other_build(old, new))
				return true;
	return false;
}

static struct change change_of_row(const struct snapshot *snapshot, enum table_id table,
				   struct summary_row *row, int side)
{
	const struct table_spec *spec = &table_specs[table];
	struct change change = { .row = row };

	for (size_t i = 0; i < spec->key_count; i++) {
		if (spec->columns[i].type == COLUMN_TEXT)
			change.texts[i] = *column_text(&spec->columns[i], row);
		else
			change.number = *column_integer(&spec->columns[i], row);
	}
	change.bytes[side] = row->current_bytes;
	change.count[side] = row->current_count;
	if (snapshot_is_light(snapshot) && row->current_bytes_error > 0)
		change.share =
			(struct stack_share){ .error = row->current_bytes_error, .samples = -1 };
	error_sum_add(&change.error, change.share.error, change.share.samples);
	return change;
}

static int detail_of(const struct snapshot *snapshot, const struct call_stack *stack)
{
	const struct frame *frame = stack_charge(snapshot, stack);

	return frame ? !!frame->function + !!frame->file : 0;
}

/* A dump may have names that the other side cannot find any more. One stack must get one name. */
static const struct call_stack *better_named(const struct snapshot sides[SIDES], int side,
					     const struct call_stack *stack)
{
	int detail = detail_of(&sides[side], stack);
	const struct call_stack *twin = snapshot_same_process(&sides[OLD], &sides[NEW]) ?
						stack_find(&sides[!side], stack->id) :
						NULL;

	return twin && detail_of(&sides[!side], twin) + (side == OLD) > detail ? twin : stack;
}

static struct change change_of_stack(const struct changes *changes,
				     const struct snapshot sides[SIDES], enum table_id table,
				     const struct call_stack *stack, int side)
{
	bool is_mapping = table == TABLE_MAPPINGS;
	struct stack_share share = stack_holding(&sides[side], stack);
	struct change change = { .share = share };

	change.bytes[side] = share.value;
	change.count[side] = is_mapping ? ((const struct mapping_row *)stack)->count :
					  ((const struct stack_row *)stack)->current_count;
	if (!change.bytes[side] && !change.count[side])
		return change;
	if (changes->knows_resident)
		change.resident_bytes[side] =
			stack_share_of(&sides[side], stack, RESIDENT_BYTES).value;
	error_sum_add(&change.error, share.error, share.samples);
	stack = better_named(sides, side, stack);
	change.texts[0] = stack->function;
	/* Two builds are often made in different directories. */
	change.texts[1] = stack->file ? basename(stack->file) : NULL;
	change.file = stack->file;
	change.number = changes->by_function ? FIGURE_NULL : stack->line;
	return change;
}

static int compare_keys(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = 0;

	for (size_t i = 0; !order && i < CHANGE_KEYS; i++)
		order = compare_texts(a->texts[i], b->texts[i]);
	return order ? order : ORDER(a->number, b->number);
}

static int compare_growth(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = ORDER(growth(b->resident_bytes), growth(a->resident_bytes));

	if (!order)
		order = ORDER(growth(b->bytes), growth(a->bytes));
	return order ? order : compare_keys(a, b);
}

static void add_change(struct change *sum, const struct change *one)
{
	for (int side = OLD; side < SIDES; side++) {
		sum->bytes[side] += one->bytes[side];
		sum->count[side] += one->count[side];
		sum->resident_bytes[side] += one->resident_bytes[side];
	}
	error_sum_add(&sum->error, one->share.error, one->share.samples);
}

/* Adds up the rows that have one key, and keeps the sums that changed. */
static void merge(struct changes *changes)
{
	size_t kept = 0;

	array_sort(changes->list, changes->count, sizeof(*changes->list), compare_keys);
	for (size_t i = 0; i < changes->count;) {
		struct change sum = changes->list[i++];

		while (i < changes->count && !compare_keys(&sum, &changes->list[i]))
			add_change(&sum, &changes->list[i++]);
		if (growth(sum.bytes) || growth(sum.count) || growth(sum.resident_bytes))
			changes->list[kept++] = sum;
	}
	changes->count = kept;
	array_sort(changes->list, kept, sizeof(*changes->list), compare_growth);
}

struct changes changes_find(const struct snapshot sides[SIDES], enum table_id table)
{
	struct changes changes = {
		.knows_resident = table == TABLE_MAPPINGS &&
				  resident_is_from_outside(&sides[OLD]) &&
				  resident_is_from_outside(&sides[NEW]),
		.by_function =
			!snapshot_same_process(&sides[OLD], &sides[NEW]) && ran_other_builds(sides),
	};

	/* The new side is likelier to run, and the files that it finds serve the old one too. */
	for (int side = NEW; side >= OLD; side--) {
		for (size_t i = 0; i < sides[side].tables[table].count; i++) {
			void *row = table_row(&sides[side], table, i);
			struct change change =
				table < TABLE_HANDOFFS ?
					change_of_row(&sides[side], table, row, side) :
					change_of_stack(&changes, sides, table, row, side);

			if (!change.bytes[side] && !change.count[side])
				continue;
			array_add(changes.list, changes.count, change);
		}
	}
	merge(&changes);
	return changes;
}
