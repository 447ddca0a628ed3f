#include "cli/sql/database.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/human.h"
#include "cli/common/cli.h"
#include "report/stacks.h"
#include "report/tables.h"

#define LABELS "pid, snapshot_id, "

/*
 * The authorizer is not told of a table that a query only joins by USING. So in the outline each
 * name is a view of a table with this prefix, and any use of the view reads that.
 */
#define OUTLINE "outline_"

enum { MAX_SYS_COLUMNS = 8 };

struct sys_column {
	const char *name;
	const char *expression;
	bool is_bytes; /* shown in human units, except in the x$ form */
};

struct sys_view {
	const char *name;
	enum table_id table;
	const char *group; /* NULL if a row of the table is a row of the view */
	const char *condition;
	struct sys_column columns[MAX_SYS_COLUMNS];
};

/* clang-format off */
#define CURRENT "current_number_of_bytes_used"
#define AVERAGE(bytes, count) "coalesce(round(1.0 * " bytes " / " count ", 4), 0.0)"
#define SUMS_OVER_EVENTS \
	{ "current_count_used", "sum(current_count_used)", false }, \
	{ "current_allocated", "sum(" CURRENT ")", true }, \
	{ "current_avg_alloc", AVERAGE("sum(" CURRENT ")", "sum(current_count_used)"), true }, \
	{ "current_max_alloc", "max(" CURRENT ")", true }, \
	{ "total_allocated", "sum(sum_number_of_bytes_alloc)", true }

static const struct sys_view sys_views[] = {
	{ "memory_by_thread_by_current_bytes", TABLE_THREAD_BY_EVENT, "thread_id", "1",
	  { { "thread_id", "thread_id", false }, { "user", "pool", false }, SUMS_OVER_EVENTS } },
	{ "memory_by_user_by_current_bytes", TABLE_USER_BY_EVENT, "user", "1",
	  { { "user", "user", false }, SUMS_OVER_EVENTS } },
	{ "memory_by_host_by_current_bytes", TABLE_HOST_BY_EVENT, "host", "1",
	  { { "host", "host", false }, SUMS_OVER_EVENTS } },
	{ "memory_global_by_current_bytes", TABLE_GLOBAL_BY_EVENT, NULL, CURRENT " > 0",
	  { { "event_name", "event_name", false },
	    { "current_count", "current_count_used", false },
	    { "current_alloc", CURRENT, true },
	    { "current_avg_alloc", AVERAGE(CURRENT, "current_count_used"), true },
	    { "high_count", "high_count_used", false },
	    { "high_alloc", "high_number_of_bytes_used", true },
	    { "high_avg_alloc", AVERAGE("high_number_of_bytes_used", "high_count_used"), true } } },
	{ "memory_global_total", TABLE_GLOBAL, NULL, "1", { { "total_allocated", CURRENT, true } } },
};
/* clang-format on */

static void check(sqlite3 *database, int code)
{
	if (code != SQLITE_OK && code != SQLITE_DONE)
		exit(cli_fail("cannot build the database: %s", sqlite3_errmsg(database)));
}

/* Consumes the text. */
static sqlite3_stmt *prepare(sqlite3 *database, sqlite3_str *text)
{
	char *sql = cli_must(sqlite3_str_finish(text));
	sqlite3_stmt *statement;

	check(database, sqlite3_prepare_v2(database, sql, -1, &statement, NULL));
	sqlite3_free(sql);
	return statement;
}

static void execute(sqlite3 *database, sqlite3_str *text)
{
	sqlite3_stmt *statement = prepare(database, text);

	check(database, sqlite3_step(statement));
	sqlite3_finalize(statement);
}

/* Begins a statement that creates a table. In the outline, it first creates the view of that. */
static sqlite3_str *begin_table(sqlite3 *database, const struct sql_contents *contents,
				const char *schema, const char *name)
{
	sqlite3_str *text = sqlite3_str_new(database);

	if (!contents->needs) {
		sqlite3_str_appendf(text, "create view %s.%s as select * from " OUTLINE "%s",
				    schema, name, name);
		execute(database, text);
		text = sqlite3_str_new(database);
	}
	sqlite3_str_appendf(text, "create table %s.%s%s ", schema, contents->needs ? "" : OUTLINE,
			    name);
	return text;
}

static void create_table(sqlite3 *database, sqlite3_str *text, const struct table_spec *spec,
			 bool labelled)
{
	sqlite3_str_appendall(text, labelled ? "(pid integer, snapshot_id integer, " : "(");
	for (size_t i = 0; i < spec->column_count; i++)
		sqlite3_str_appendf(text, "%s%s %s", i ? ", " : "", spec->columns[i].name,
				    spec->columns[i].type == COLUMN_INTEGER ? "integer" :
				    spec->columns[i].type == COLUMN_SECONDS ? "real" :
									      "text");
	sqlite3_str_appendall(text, ")");
	execute(database, text);
}

static bool is_needed(const struct sql_contents *contents, enum table_id table)
{
	return contents->needs && (contents->needs->everything || contents->needs->tables[table]);
}

static sqlite3_stmt *prepare_insert(sqlite3 *database, const char *schema, const char *table,
				    size_t column_count)
{
	sqlite3_str *text = sqlite3_str_new(database);

	sqlite3_str_appendf(text, "insert into %s.%s values (?", schema, table);
	for (size_t i = 1; i < column_count; i++)
		sqlite3_str_appendall(text, ", ?");
	sqlite3_str_appendall(text, ")");
	return prepare(database, text);
}

static void insert_row(sqlite3_stmt *insert)
{
	check(sqlite3_db_handle(insert), sqlite3_step(insert));
	sqlite3_reset(insert);
}

static void bind_column(sqlite3_stmt *insert, int place, const struct column *column, void *row)
{
	struct phrase time;

	if (column->type != COLUMN_INTEGER)
		sqlite3_bind_text(insert, place, column_spell(column, row, &time), -1,
				  column->type == COLUMN_TEXT ? SQLITE_STATIC : SQLITE_TRANSIENT);
	else if (*column_integer(column, row) == FIGURE_NULL)
		sqlite3_bind_null(insert, place);
	else
		sqlite3_bind_int64(insert, place, *column_integer(column, row));
}

static void insert_values(sqlite3_stmt *insert, const struct table_spec *spec, void *row,
			  int label_count)
{
	for (size_t i = 0; i < spec->column_count; i++)
		bind_column(insert, label_count + (int)i + 1, &spec->columns[i], row);
	insert_row(insert);
}

static void insert_rows(sqlite3_stmt *insert, const struct table_spec *spec,
			const struct snapshot *snapshot, enum table_id table, int label_count)
{
	if (table == TABLE_STACK_FRAMES) {
		for (struct frame_rows rows = { 0 }; frame_rows_next(snapshot, &rows);)
			insert_values(insert, spec, &rows.row, label_count);
		return;
	}
	for (size_t i = 0; i < snapshot->tables[table].count; i++) {
		void *row = table_row(snapshot, table, i);

		if (label_count && table == TABLE_PROCESSES)
			sqlite3_bind_int64(insert, 1, ((const struct process_row *)row)->pid);
		insert_values(insert, spec, row, label_count);
	}
}

static void add_table(sqlite3 *database, enum table_id table, const struct sql_contents *contents)
{
	struct table_spec spec = table_specs[table];
	int label_count = contents->labelled ? 2 : 0;

	/* Its first column is a pid already, which takes the place of the label. */
	if (contents->labelled && table == TABLE_PROCESSES) {
		spec.columns++;
		spec.column_count--;
	}
	create_table(database, begin_table(database, contents, "performance_schema", spec.name),
		     &spec, contents->labelled);
	if (!is_needed(contents, table))
		return;
	sqlite3_stmt *insert = prepare_insert(database, "performance_schema", spec.name,
					      label_count + spec.column_count);

	for (size_t i = 0; i < contents->count; i++) {
		if (contents->labelled) {
			sqlite3_bind_int64(insert, 1, contents->sources[i].pid);
			sqlite3_bind_int64(insert, 2, (int64_t)i + 1);
		}
		insert_rows(insert, &spec, &contents->sources[i].snapshot, table, label_count);
	}
	sqlite3_finalize(insert);
}

/* The other tables have no meaning for a tree as a whole. */
static bool is_merged(enum table_id table)
{
	return table < TABLE_THREAD || table == TABLE_HANDOFFS ||
	       (table >= TABLE_VARIABLES && table != TABLE_HISTORY);
}

static void add_merged_table(sqlite3 *database, enum table_id table,
			     const struct sql_contents *contents)
{
	const struct table_spec *spec = &table_specs[table];

	create_table(database, begin_table(database, contents, "tree", spec->name), spec, false);
	if (!is_needed(contents, table))
		return;
	sqlite3_stmt *insert = prepare_insert(database, "tree", spec->name, spec->column_count);

	insert_rows(insert, spec, contents->tree, table, 0);
	sqlite3_finalize(insert);
}

static void add_snapshots_table(sqlite3 *database, const struct sql_source *sources, size_t count)
{
	check(database, sqlite3_exec(database,
				     "create table performance_schema.snapshots (pid integer, "
				     "snapshot_id integer, command text, time text, reason text, "
				     "start_time text, reset_time text, target text)",
				     NULL, NULL, NULL));
	sqlite3_stmt *insert = prepare_insert(database, "performance_schema", "snapshots", 8);

	for (size_t source = 0; source < count; source++) {
		const struct snapshot *snapshot = &sources[source].snapshot;
		struct phrase times[3];
		const char *texts[] = { snapshot->command,
					time_spell(snapshot->time_ns, &times[0]),
					reason_words[snapshot->reason],
					time_spell(snapshot->start_ns, &times[1]),
					time_spell(snapshot->reset_ns, &times[2]),
					sources[source].target };

		/* A process of a tree that has no ledger is in the table of processes alone. */
		if (!snapshot->tables[TABLE_GLOBAL].count)
			continue;
		sqlite3_bind_int64(insert, 1, sources[source].pid);
		sqlite3_bind_int64(insert, 2, (int64_t)source + 1);
		for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
			sqlite3_bind_text(insert, (int)i + 3, texts[i], -1, SQLITE_STATIC);
		insert_row(insert);
	}
	sqlite3_finalize(insert);
}

/* SQLite lets no view look into another schema, so each is a table, filled in the view's order. */
static void add_sys_view(sqlite3 *database, const struct sys_view *view, bool raw,
			 const struct sql_contents *contents)
{
	const char *labels = contents->labelled ? LABELS : "";
	char name[64];

	snprintf(name, sizeof(name), "%s%s", raw ? "x$" : "", view->name);
	sqlite3_str *text = begin_table(database, contents, "sys", name);

	sqlite3_str_appendf(text, "as select %s", labels);
	for (const struct sys_column *column = view->columns; column->name; column++)
		sqlite3_str_appendf(text, "%s%s(%s) as %s", column == view->columns ? "" : ", ",
				    column->is_bytes && !raw ? "format_bytes" : "",
				    column->expression, column->name);
	sqlite3_str_appendf(text, " from %s where %s", table_specs[view->table].name,
			    view->condition);
	if (view->group)
		sqlite3_str_appendf(text, " group by %s%s order by sum(" CURRENT ") desc", labels,
				    view->group);
	else
		sqlite3_str_appendall(text, " order by " CURRENT " desc");
	execute(database, text);
}

static void format_bytes(sqlite3_context *context, int count, sqlite3_value **values)
{
	int type = sqlite3_value_numeric_type(values[0]);
	double bytes = round(sqlite3_value_double(values[0]));

	(void)count;
	if (type == SQLITE_NULL)
		return;
	if ((type != SQLITE_INTEGER && type != SQLITE_FLOAT) || fabs(bytes) >= 0x1p63)
		sqlite3_result_error(context, "format_bytes takes a number below 8 EiB", -1);
	else
		sqlite3_result_text(context, human_bytes((int64_t)bytes).text, -1,
				    SQLITE_TRANSIENT);
}

sqlite3 *sql_database_build(const struct sql_contents *contents)
{
	sqlite3 *database;
	int opened = sqlite3_open_v2(
		":memory:", &database,
		SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);

	check(database, opened);
	check(database, sqlite3_create_function(database, "format_bytes", 1,
						SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
						format_bytes, NULL, NULL));
	/*
	 * A name without a schema is looked for in all of them, so one copy serves both spellings.
	 */
	check(database, sqlite3_exec(database,
				     "pragma temp_store = memory;"
				     "attach ':memory:' as performance_schema;"
				     "pragma performance_schema.page_size = 16384;"
				     "attach ':memory:' as sys;"
				     "attach ':memory:' as tree;"
				     "begin",
				     NULL, NULL, NULL));
	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		add_table(database, table, contents);
		if (contents->tree && is_merged(table))
			add_merged_table(database, table, contents);
	}
	add_snapshots_table(database, contents->sources, contents->count);
	for (size_t i = 0; i < ARRAY_LENGTH(sys_views); i++) {
		add_sys_view(database, &sys_views[i], false, contents);
		add_sys_view(database, &sys_views[i], true, contents);
	}
	check(database, sqlite3_exec(database,
				     "create view performance_schema.malloc_stats_totals as "
				     "select * from malloc_stats_summary;"
				     "commit",
				     NULL, NULL, NULL));
	return database;
}

static int note_read(void *context, int action, const char *table, const char *column,
		     const char *schema, const char *view)
{
	struct sql_needs *needs = context;

	(void)view;
	needs->creates |= action == SQLITE_CREATE_TABLE || action == SQLITE_CREATE_TEMP_TABLE ||
			  action == SQLITE_CREATE_VIEW || action == SQLITE_CREATE_TEMP_VIEW;
	if (action != SQLITE_READ)
		return SQLITE_OK;
	if (strncmp(table, OUTLINE, strlen(OUTLINE)) != 0) {
		needs->rss |= strstr(column, "resident_") != NULL;
		return SQLITE_OK;
	}
	table += strlen(OUTLINE);
	needs->merged |= schema && !strcmp(schema, "tree");
	for (enum table_id id = 0; id < TABLE_COUNT; id++)
		needs->tables[id] |= !strcmp(table, table_specs[id].name);
	for (size_t i = 0; i < ARRAY_LENGTH(sys_views); i++)
		needs->tables[sys_views[i].table] |= strstr(table, sys_views[i].name) != NULL;
	return SQLITE_OK;
}

static int interrupt(void *unused)
{
	(void)unused;
	return true;
}

sqlite3 *sql_database_outline(struct sql_needs *needs)
{
	enum { MOST_STEPS = 100000 };
	sqlite3 *outline = sql_database_build(
		&(struct sql_contents){ .tree = &(struct snapshot){ 0 }, .labelled = true });

	sqlite3_set_authorizer(outline, note_read, needs);
	/* A recursive query that ends on the real rows may never end on none. */
	sqlite3_progress_handler(outline, MOST_STEPS, interrupt, NULL);
	return outline;
}
