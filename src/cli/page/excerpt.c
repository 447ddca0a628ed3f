#include "cli/page/excerpt.h"

#include <string.h>
#include <sys/param.h>

#include "cli/analysis/json.h"
#include "cli/common/array.h"
#include "cli/output/scan_text.h"
#include "cli/page/document.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { MOST_ROWS = 200, MOST_HOLDERS = 1000 };

#define LIVE "current_number_of_bytes_used"
#define PEAK "high_number_of_bytes_used"

/* The rows are kept by these columns, the highest first, and otherwise in their own order. */
static const struct shown_table {
	enum table_id id;
	const char *order[2];
} shown_tables[] = {
	{ TABLE_GLOBAL, { 0 } },
	{ TABLE_GLOBAL_BY_EVENT, { LIVE, PEAK } },
	{ TABLE_POOL, { LIVE, PEAK } },
	{ TABLE_POOL_BY_EVENT, { LIVE, PEAK } },
	{ TABLE_ACCOUNT, { LIVE, PEAK } },
	{ TABLE_THREAD, { LIVE, PEAK } },
	{ TABLE_HANDOFFS, { "bytes" } },
	{ TABLE_MALLOC_SUMMARY, { 0 } },
	{ TABLE_RESIDENT, { 0 } },
	{ TABLE_VARIABLES, { 0 } },
	{ TABLE_PROCESSES, { "in_total", PEAK } },
	{ TABLE_SCAN, { 0 } },
	{ TABLE_LEAKS, { 0 } },
	/* A row retains no less than those below it, so none is kept without its parent. */
	{ TABLE_HOLDERS, { "retained_bytes" } },
	{ TABLE_TYPES, { 0 } },
	{ TABLE_SIZES, { 0 } },
};

struct kept_row {
	void *row;
	int64_t order[2];
};

static int highest_first(const void *left, const void *right)
{
	const struct kept_row *a = left, *b = right;

	for (size_t i = 0; i < ARRAY_LENGTH(a->order); i++)
		if (a->order[i] != b->order[i])
			return ORDER(b->order[i], a->order[i]);
	return ORDER(a->row, b->row);
}

/* What is not known is left out. */
static json_t *row_to_json(const struct table_spec *spec, void *row)
{
	json_t *object = cli_must(json_object());

	array_each(column, spec->columns, spec->column_count) {
		json_t *value = NULL;

		if (column->type != COLUMN_INTEGER && column->type != COLUMN_SECONDS)
			value = json_string(column_spell(column, row, &(struct phrase){ 0 }));
		else if (*column_integer(column, row) != FIGURE_NULL)
			value = json_integer(*column_integer(column, row));
		json_object_set_new(object, column->name, value);
	}
	return object;
}

json_t *excerpt_of_table(const struct snapshot *snapshot, enum table_id table)
{
	const struct table_spec *spec = &table_specs[table];
	const struct shown_table *shown = shown_tables;
	struct kept_row *rows = cli_must(calloc(snapshot->tables[table].count + 1, sizeof(*rows)));
	json_t *list = cli_must(json_array());
	size_t count = 0;

	while (shown->id != table)
		shown++;
	for (size_t i = 0; i < snapshot->tables[table].count; i++) {
		rows[count].row = table_row(snapshot, table, i);
		count += table_row_is_worth_showing(table, rows[count].row);
	}
	for (size_t key = 0; key < ARRAY_LENGTH(shown->order) && shown->order[key]; key++) {
		const struct column *column = spec->columns;

		while (strcmp(column->name, shown->order[key]) != 0)
			column++;
		for (size_t i = 0; i < count; i++)
			rows[i].order[key] = *column_integer(column, rows[i].row);
	}
	array_sort(rows, count, sizeof(*rows), highest_first);
	for (size_t i = 0; i < MIN(count, table == TABLE_HOLDERS ? MOST_HOLDERS : MOST_ROWS); i++)
		json_array_append_new(list, row_to_json(spec, rows[i].row));
	free(rows);
	return json_pack("{so sI}", "rows", list, "count", (json_int_t)count);
}

static json_t *mean_lifetime_of(const struct ranked_line *line)
{
	struct lifetime_sum sum = { 0 };

	for (size_t i = 0; i < line->share_count; i++)
		lifetime_sum_add(&sum, (const void *)line->shares[i]->stack);
	int64_t mean_ns = lifetime_sum_mean_ns(sum);

	return mean_ns == FIGURE_NULL ? NULL : json_integer(mean_ns);
}

static json_t *line_to_json(const struct snapshot *snapshot, const struct ranked_line *line)
{
	struct stack_share live = line_sum(snapshot, line, LIVE_BYTES);
	struct stack_share allocations = line_sum(snapshot, line, ALLOCATED_BLOCKS);
	char label[STACK_LABEL_BYTES];
	struct writer out = writer_fixed(label, sizeof(label));

	stack_text_label(&out, snapshot, line->stack);
	return json_pack("{so ss sI sI sI sI sI so* so*}", "name", document_text(label), "pool",
			 line->pool ? line->pool : "(several)", "live_bytes",
			 (json_int_t)live.value, "live_error", (json_int_t)live.error, "peak_bytes",
			 (json_int_t)line_sum(snapshot, line, PEAK_BYTES).value, "allocations",
			 (json_int_t)allocations.value, "allocations_error",
			 (json_int_t)allocations.error, "temporaries",

			 ((const struct stack_row *)line->stack)->count_temporary == FIGURE_NULL ?
				 NULL :
				 json_integer(line_sum(snapshot, line, TEMPORARY_BLOCKS).value),
			 "lifetime_ns", mean_lifetime_of(line));
}

/* A line's rank is the sum of its shares of three figures, so that the top lines of each are kept.
 */
static json_t *lines_to_json(struct snapshot *snapshot)
{
	static const enum stack_figure figures[] = { LIVE_BYTES, PEAK_BYTES, ALLOCATED_BLOCKS };
	size_t count = stack_count(snapshot);
	struct stack_share *shares = cli_must(calloc(count + 1, sizeof(*shares)));
	json_t *list = json_array();

	for (size_t f = 0; f < ARRAY_LENGTH(figures); f++) {
		int64_t total = 1;

		for (size_t i = 0; i < count; i++)
			figure_add(
				&total,
				stack_share_of(snapshot, stack_at(snapshot, i), figures[f]).value);
		for (size_t i = 0; i < count; i++) {
			int64_t value =
				stack_share_of(snapshot, stack_at(snapshot, i), figures[f]).value;

			shares[i].stack = stack_at(snapshot, i);
			if (value > 0)
				shares[i].value +=
					1 + (int64_t)(1e9 * (double)value / (double)total);
		}
	}
	struct line_ranking ranking = line_ranking_of(snapshot, shares, count, &snapshot->arena);

	for (size_t i = 0; i < MIN(ranking.count, MOST_ROWS); i++)
		json_array_append_new(list, line_to_json(snapshot, &ranking.lines[i]));
	free(shares);
	return json_pack("{so sI}", "rows", list, "count", (json_int_t)ranking.count);
}

json_t *excerpt_of(struct snapshot *snapshot)
{
	json_t *tables = json_pack("{so}", "lines", lines_to_json(snapshot));
	struct snapshot by_line = *snapshot;

	by_line.tables[TABLE_LEAKS] = scan_text_leaks_by_line(snapshot);
	for (size_t i = 0; i < ARRAY_LENGTH(shown_tables); i++)
		json_object_set_new(tables, table_specs[shown_tables[i].id].name,
				    excerpt_of_table(&by_line, shown_tables[i].id));
	free(by_line.tables[TABLE_LEAKS].rows);
	return cli_must(json_pack("{sI ss? ss? ss so so}", "pid", (json_int_t)snapshot->pid,
				  "command", snapshot->command, "reset_time",
				  time_spell(snapshot->reset_ns, &(struct phrase){ 0 }), "reason",
				  reason_words[snapshot->reason], "warnings",
				  json_of_warnings(snapshot), "tables", tables));
}
