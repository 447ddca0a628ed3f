#include "cli/page/excerpt.h"

#include <stdlib.h>

#include "cli/common/cli.h"
#include "report/tables.h"

enum { MAX_ROWS = 200 };

static int descending(int64_t a, int64_t b)
{
	return (a < b) - (a > b);
}

static int by_live_bytes(const void *left, const void *right)
{
	const struct summary_row *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->current_bytes, b->current_bytes);

	return order ? order : descending(a->high_bytes, b->high_bytes);
}

static int by_handed_bytes(const void *left, const void *right)
{
	const struct handoff_row *a = *(void *const *)left, *b = *(void *const *)right;

	return descending(a->bytes, b->bytes);
}

static int by_held_bytes(const void *left, const void *right)
{
	const struct process_row *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->in_total, b->in_total);

	return order ? order : descending(a->high_bytes, b->high_bytes);
}

static const struct shown_table {
	enum table_id id;
	int (*compare)(const void *left, const void *right); /* of pointers to rows, or NULL */
} shown_tables[] = {
	{ TABLE_GLOBAL, NULL },
	{ TABLE_GLOBAL_BY_EVENT, by_live_bytes },
	{ TABLE_POOL, by_live_bytes },
	{ TABLE_POOL_BY_EVENT, by_live_bytes },
	{ TABLE_ACCOUNT, by_live_bytes },
	{ TABLE_THREAD, by_live_bytes },
	{ TABLE_HANDOFFS, by_handed_bytes },
	{ TABLE_MALLOC_SUMMARY, NULL },
	{ TABLE_RESIDENT, NULL },
	{ TABLE_VARIABLES, NULL },
	{ TABLE_PROCESSES, by_held_bytes },
};

/* What is not known is left out. */
static json_t *row_to_json(const struct table_spec *spec, void *row)
{
	json_t *object = cli_must(json_object());

	for (size_t i = 0; i < spec->column_count; i++) {
		const struct column *column = &spec->columns[i];

		struct phrase time;
		const char *text =
			column->type == COLUMN_INTEGER ? NULL : column_spell(column, row, &time);

		if (text)
			json_object_set_new(object, column->name,
					    column->type == COLUMN_SECONDS ?
						    json_real(strtod(text, NULL)) :
						    json_string(text));
		if (column->type == COLUMN_INTEGER && *column_integer(column, row) != FIGURE_NULL)
			json_object_set_new(object, column->name,
					    json_integer(*column_integer(column, row)));
	}
	return object;
}

static json_t *table_to_json(const struct snapshot *snapshot, const struct shown_table *table)
{
	size_t all = snapshot->tables[table->id].count, count = 0;
	void **rows = cli_must(calloc(all + 1, sizeof(void *)));
	json_t *list = cli_must(json_array());

	for (size_t i = 0; i < all; i++) {
		void *row = table_row(snapshot, table->id, i);

		if (table_row_is_worth_showing(table->id, row))
			rows[count++] = row;
	}
	if (table->compare)
		qsort(rows, count, sizeof(void *), table->compare);
	for (size_t i = 0; i < count && i < MAX_ROWS; i++)
		json_array_append_new(list, row_to_json(&table_specs[table->id], rows[i]));
	free(rows);
	return json_pack("{so sI}", "rows", list, "count", (json_int_t)count);
}

json_t *excerpt_of(const struct snapshot *snapshot)
{
	json_t *tables = cli_must(json_object()), *warnings = cli_must(json_array());
	struct phrase times[3];

	for (size_t i = 0; i < ARRAY_LENGTH(shown_tables); i++)
		json_object_set_new(tables, table_specs[shown_tables[i].id].name,
				    table_to_json(snapshot, &shown_tables[i]));
	for (size_t i = 0; i < snapshot->warning_count; i++)
		json_array_append_new(warnings, json_string(snapshot->warnings[i]));
	return cli_must(json_pack(
		"{sI ss? ss? ss? ss? ss? so so}", "pid", (json_int_t)snapshot->pid, "command",
		snapshot->command, "time", time_spell(snapshot->time_ns, &times[0]), "start_time",
		time_spell(snapshot->start_ns, &times[1]), "reset_time",
		time_spell(snapshot->reset_ns, &times[2]), "reason", reason_words[snapshot->reason],
		"warnings", warnings, "tables", tables));
}
