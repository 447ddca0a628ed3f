#include "cli/commands/diff_lines.h"

#include <math.h>
#include <string.h>

#include "base/escape.h"
#include "cli/common/array.h"
#include "cli/output/print.h"
#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/tables.h"

struct line_change {
	const char *function;
	const char *file; /* or NULL */
	int64_t line;	  /* or FIGURE_NULL */
	int64_t bytes[SIDES];
	int64_t count[SIDES];
	int64_t resident_bytes[SIDES]; /* of mappings */
	double variance; /* the sum of the squared errors of its stacks, on both sides */
};

struct line_changes {
	struct line_change *list; /* those that changed, by falling growth; free it */
	size_t count;
	bool knows_resident;
	bool by_function; /* the sides ran different builds, in which lines may have moved */
};

static bool is_other_build(const struct module_row *a, const struct module_row *b)
{
	if (strcmp(basename(a->module), basename(b->module)) != 0)
		return false;
	if (a->build_id && b->build_id)
		return strcmp(a->build_id, b->build_id) != 0;
	return a->file_bytes != b->file_bytes ||
	       (double)a->file_mtime_ns != (double)b->file_mtime_ns;
}

static bool ran_other_builds(const struct snapshot sides[SIDES])
{
	const struct table *old = &sides[OLD].tables[TABLE_MODULES];
	const struct table *new = &sides[NEW].tables[TABLE_MODULES];

	for (size_t i = 0; i < old->count; i++)
		for (size_t j = 0; j < new->count; j++)
			if (is_other_build((struct module_row *)old->rows + i,
					   (struct module_row *)new->rows + j))
				return true;
	return false;
}

static int compare_with_id(const void *id, const void *row)
{
	return ORDER(*(const int64_t *)id, ((const struct call_stack *)row)->id);
}

static int detail_of(const struct call_stack *stack)
{
	return !stack->function ? 0 : 1 + !strstr(stack->function, "+0x") + !!stack->file;
}

/* A dump may have names that the other side cannot find any more. One stack must get one name. */
static const struct call_stack *better_named(const struct call_stack *stack, int side,
					     const struct snapshot *other, enum table_id table)
{
	const struct table *others = &other->tables[table];
	const struct call_stack *twin =
		others->count ? bsearch(&stack->id, others->rows, others->count,
					table_specs[table].row_bytes, compare_with_id) :
				NULL;

	return twin && detail_of(twin) + (side == OLD) > detail_of(stack) ? twin : stack;
}

static struct line_change figures_of_stack(const struct stack_row *row, int side)
{
	double error = row->current_bytes_error > 0 ? (double)row->current_bytes_error : 0;
	struct line_change change = { .variance = error * error };

	change.bytes[side] = row->current_bytes;
	change.count[side] = row->current_count;
	return change;
}

static struct line_change figures_of_mapping(const struct mapping_row *row, int side,
					     bool knows_resident)
{
	struct line_change change = { 0 };

	change.bytes[side] = row->mapped_bytes;
	change.count[side] = row->count;
	change.resident_bytes[side] =
		knows_resident && row->resident_bytes > 0 ? row->resident_bytes : 0;
	return change;
}

static void add_side(struct line_changes *changes, const struct snapshot sides[SIDES], int side,
		     enum table_id table)
{
	bool is_one_process = snapshot_same_process(&sides[OLD], &sides[NEW]);

	for (size_t i = 0; i < sides[side].tables[table].count; i++) {
		const void *row = table_row(&sides[side], table, i);
		const struct call_stack *named = row;
		struct line_change change =
			table == TABLE_STACKS ?
				figures_of_stack(row, side) :
				figures_of_mapping(row, side, changes->knows_resident);

		if (!change.bytes[side] && !change.count[side])
			continue;
		if (is_one_process)
			named = better_named(named, side, &sides[!side], table);
		change.function = named->function;
		change.file = named->file;
		change.line = changes->by_function ? FIGURE_NULL : named->line;
		changes->list = array_grow(changes->list, changes->count, sizeof(change));
		changes->list[changes->count++] = change;
	}
}

/* Two builds are often made in different directories. */
static int compare_places(const void *left, const void *right)
{
	const struct line_change *a = left, *b = right;
	int order = strcmp(a->function, b->function);

	if (!order)
		order = strcmp(a->file ? basename(a->file) : "", b->file ? basename(b->file) : "");
	return order ? order : ORDER(a->line, b->line);
}

static int compare_growth(const void *left, const void *right)
{
	const struct line_change *a = left, *b = right;
	int order = ORDER(growth(b->resident_bytes), growth(a->resident_bytes));

	if (!order)
		order = ORDER(growth(b->bytes), growth(a->bytes));
	return order ? order : compare_places(a, b);
}

static struct line_changes find_changes(const struct snapshot sides[SIDES], enum table_id table)
{
	struct line_changes changes = { .knows_resident = resident_is_from_outside(&sides[OLD]) &&
							  resident_is_from_outside(&sides[NEW]),
					.by_function =
						!snapshot_same_process(&sides[OLD], &sides[NEW]) &&
						ran_other_builds(sides) };
	size_t kept = 0;

	add_side(&changes, sides, OLD, table);
	add_side(&changes, sides, NEW, table);
	array_sort(changes.list, changes.count, sizeof(*changes.list), compare_places);
	for (size_t i = 0; i < changes.count; i++) {
		const struct line_change *change = &changes.list[i];
		struct line_change *next = &changes.list[i + 1];

		if (i + 1 < changes.count && !compare_places(change, next)) {
			for (int side = OLD; side < SIDES; side++) {
				next->bytes[side] += change->bytes[side];
				next->count[side] += change->count[side];
				next->resident_bytes[side] += change->resident_bytes[side];
			}
			next->variance += change->variance;
		} else if (change->bytes[OLD] != change->bytes[NEW] ||
			   change->count[OLD] != change->count[NEW] ||
			   growth(change->resident_bytes)) {
			changes.list[kept++] = *change;
		}
	}
	changes.count = kept;
	array_sort(changes.list, kept, sizeof(*changes.list), compare_growth);
	return changes;
}

/*
 * The half-width of a 95% interval for the growth in bytes. This takes the sides for independent,
 * and blocks that both have sampled make the true error less.
 */
static int64_t error_of(const struct line_change *change)
{
	return (int64_t)fmin(sqrt(change->variance), 0x1p62);
}

json_t *diff_lines_json(const struct snapshot sides[SIDES], enum table_id table)
{
	struct line_changes changes = find_changes(sides, table);
	json_t *rows = json_array();

	for (size_t i = 0; i < changes.count; i++) {
		const struct line_change *change = &changes.list[i];
		json_t *row = json_pack(
			"{ss ss? so?}", "function", change->function, "file", change->file, "line",
			change->line == FIGURE_NULL ? NULL : json_integer(change->line));

		add_json_figures(row, change->bytes, change->count);
		if (table == TABLE_STACKS)
			json_object_set_new(row, "growth_bytes_error",
					    json_integer(error_of(change)));
		else
			json_object_set_new(row, "growth_resident_bytes",
					    changes.knows_resident ?
						    json_integer(growth(change->resident_bytes)) :
						    json_null());
		json_array_append_new(rows, row);
	}
	free(changes.list);
	return rows;
}

/* A label that does not fit gets a line of its own, so that the file and line are not cut off. */
static void print_line_change(const struct line_change *change, const char *last_column,
			      struct arena *arena)
{
	struct writer label = writer_growing(arena), shown = writer_growing(arena);

	writer_format(&label, "%s%s", change->function, change->file ? " " : "");
	stack_text_source(&label, change->file, change->line);
	if (escape_width(label.text) > NAME_COLUMNS) {
		escape_terminal(&shown, label.text);
		printf("%s\n%*s", shown.text, NAME_COLUMNS, "");
	} else {
		print_name(stdout, label.text, NAME_COLUMNS);
	}
	printf(" %10s %10s %10s %10s\n", human_bytes(change->bytes[OLD]).text,
	       human_bytes(change->bytes[NEW]).text,
	       with_sign(human_bytes, growth(change->bytes)).text, last_column);
}

static struct phrase last_column_of(const struct line_changes *changes, size_t index,
				    enum table_id table)
{
	const struct line_change *change = &changes->list[index];

	if (table == TABLE_STACKS)
		return human_bytes(error_of(change));
	return changes->knows_resident ? with_sign(human_bytes, growth(change->resident_bytes)) :
					 (struct phrase){ "-" };
}

static bool is_beyond_error(const struct line_change *change)
{
	return !error_of(change) || labs(growth(change->bytes)) > error_of(change);
}

/* A change that sampling alone can explain is shown only with --all. */
size_t diff_lines_print(const struct snapshot sides[SIDES], enum table_id table, bool all_rows)
{
	struct line_changes changes = find_changes(sides, table);
	struct arena arena = { 0 };
	size_t count = 0, left_out = 0;

	for (size_t i = 0; i < changes.count; i++)
		if (all_rows || is_beyond_error(&changes.list[i]))
			changes.list[count++] = changes.list[i];
	if (count)
		print_heading(stdout, "\n%-*s %10s %10s %10s %10s", NAME_COLUMNS,
			      table == TABLE_MAPPINGS ? "MAPPED BY" :
			      changes.by_function     ? "FUNCTION (the builds differ)" :
							"LINE",
			      "OLD", "NEW", "GROWTH",
			      table == TABLE_MAPPINGS ? "RESIDENT" : "ERROR");
	for (size_t i = 0; i < count; i++) {
		if (all_rows || i < ROWS_SHOWN ||
		    (i == count - 1 && growth(changes.list[i].bytes) < 0))
			print_line_change(&changes.list[i], last_column_of(&changes, i, table).text,
					  &arena);
		else
			left_out++;
	}
	if (count < changes.count)
		printf("%s%zu %sline%s changed by less than the sampling error.\n",
		       count ? "" : "\n", changes.count - count, count ? "other " : "",
		       changes.count - count == 1 ? "" : "s");
	arena_release(&arena);
	free(changes.list);
	return left_out;
}
