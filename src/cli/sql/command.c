#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/common/commands.h"
#include "cli/sql/database.h"
#include "cli/sql/result.h"
#include "cli/sql/sources.h"
#include "cli/symbols/name_flags.h"

#define SPACES " \t\r\n"

enum { FLAG_FORMAT, FLAG_ALL_SNAPSHOTS, FLAG_NO_SAMPLE, FLAG_SAMPLE, FLAG_TREE, FLAG_NAMES };

/* Steps over a keyword, in any case, and the spaces after it. */
static bool take_word(const char **text, const char *word)
{
	size_t length = strlen(word);

	if (strncasecmp(*text, word, length) != 0 || !strchr(SPACES ";", (*text)[length]))
		return false;
	*text += length + strspn(*text + length, SPACES);
	return true;
}

/* SQLite's way to say MySQL's SHOW TABLES or DESCRIBE, which it steps over; or NULL. */
static char *translate(const char **query)
{
	const char *text = *query;

	if (take_word(&text, "show") && take_word(&text, "tables") && strchr(";", *text)) {
		*query = text;
		return cli_must(sqlite3_mprintf(
			"select 'performance_schema' as table_schema, name as table_name "
			"from performance_schema.sqlite_master "
			"union select 'sys', name from sys.sqlite_master "
			"union select 'tree', name from tree.sqlite_master order by 1, 2"));
	}
	text = *query;
	if (!take_word(&text, "describe") && !take_word(&text, "desc"))
		return NULL;
	int length = (int)strcspn(text, SPACES ";");

	*query = text + length;
	/* The view makes a wrong name an error, where the pragma alone would answer nothing. */
	return cli_must(
		sqlite3_mprintf("drop view if exists temp.described;"
				"create temp view described as select * from %.*s;"
				"select name as column_name from pragma_table_info('described')",
				length, text));
}

static struct sql_needs needs_of(const char *query)
{
	struct sql_needs needs = { 0 };
	sqlite3 *outline = sql_database_outline(&needs);

	for (bool is_prepared = true; is_prepared && *(query += strspn(query, SPACES ";"));) {
		char *translation = translate(&query);
		sqlite3_stmt *statement = NULL;

		needs.creates = false;
		/* It may fail only here, if it depends on an earlier statement that did not run. */
		is_prepared = translation || sqlite3_prepare_v2(outline, query, -1, &statement,
								&query) == SQLITE_OK;
		/* Later statements may use what this one makes, which is empty here. */
		if (is_prepared && needs.creates)
			needs.everything |= sqlite3_step(statement) != SQLITE_DONE;
		else
			needs.everything |= !is_prepared || !sqlite3_stmt_readonly(statement);
		sqlite3_finalize(statement);
		sqlite3_free(translation);
	}
	sqlite3_close(outline);
	return needs;
}

static sqlite3 *load(const struct invocation *call, const char *query,
		     const struct name_request *names)
{
	struct sql_sources sources = { .needs = needs_of(query),
				       .all_snapshots = call->values[FLAG_ALL_SNAPSHOTS] != NULL,
				       .may_ask = !call->values[FLAG_NO_SAMPLE],
				       .insists = call->values[FLAG_SAMPLE] != NULL,
				       .names = *names };
	bool is_tree = call->values[FLAG_TREE];
	sqlite3 *database = NULL;

	if (is_tree ? sql_sources_read_tree(&sources, call->operands[0]) :
		      sql_sources_read(&sources, call->operands, call->operand_count - 1))
		database = sql_database_build(&(struct sql_contents){
			.needs = &sources.needs,
			.sources = sources.items,
			.count = sources.count,
			.tree = is_tree ? &sources.tree.merged : NULL,
			.labelled = sources.count > 1 || sources.all_snapshots || is_tree });
	sql_sources_release(&sources);
	return database;
}

static int explain_failure(sqlite3 *database, const char *statement)
{
	const char *message = sqlite3_errmsg(database), *cure = "";

	if (strstr(message, "no such table: tree."))
		cure = ": the schema tree needs --tree, and 'show tables' lists its tables";
	else if (strstr(message, "no such table"))
		cure = ": the query 'show tables' lists them";
	else if (strstr(message, "no such column: pid"))
		cure = ": give several targets, --tree or --all-snapshots";
	else if (strstr(message, "no such column"))
		cure = ": the query 'describe TABLE' lists a table's columns";
	else if (take_word(&statement, "truncate"))
		cure = ": 'heapledger reset PID' starts the watermarks afresh";
	else if (strstr(message, "syntax error"))
		cure = ": the last argument is the query, in quotes and in SQLite's dialect";
	return cli_fail("the query failed: %s%s", message, cure);
}

/* Runs the first statement of a query, and steps over it. */
static int run_statement(sqlite3 *database, const char **query, const struct sql_format *format)
{
	const char *start = *query;
	sqlite3_stmt *statement;
	int status = STATUS_OK;

	if (sqlite3_prepare_v2(database, start, -1, &statement, query) != SQLITE_OK ||
	    (statement && !sql_result_print(statement, format)))
		status = explain_failure(database, start);
	sqlite3_finalize(statement);
	return status;
}

static int run_query(sqlite3 *database, const char *query, const struct sql_format *format)
{
	int status = STATUS_OK;

	while (status == STATUS_OK && *(query += strspn(query, SPACES ";"))) {
		char *translation = translate(&query);

		if (!translation)
			status = run_statement(database, &query, format);
		for (const char *rest = translation; rest && *rest && status == STATUS_OK;)
			status = run_statement(database, &rest, format);
		sqlite3_free(translation);
	}
	return status;
}

/* A copy of the query without the spaces and semicolons at its end, or NULL. */
static char *read_query(const char *operand)
{
	char *query = NULL;
	size_t capacity = 0;

	if (strcmp(operand, "-") != 0) {
		query = cli_must(strdup(operand));
	} else if (getdelim(&query, &capacity, '\0', stdin) < 0) {
		free(query);
		return NULL;
	}
	size_t length = strlen(query);

	while (length && strchr(SPACES ";", query[length - 1]))
		query[--length] = '\0';
	return query;
}

/* Takes off the \G with which MySQL's client asks for a line to each value. */
static bool take_vertical_mark(char *query)
{
	char *mark = strrchr(query, '\\');

	if (!mark || strcmp(mark, "\\G") != 0)
		return false;
	*mark = '\0';
	return true;
}

static int answer(const struct invocation *call, char *query)
{
	const char *usual = take_vertical_mark(query) ? "vertical" : "box";
	const char *name = call->values[FLAG_FORMAT] ? call->values[FLAG_FORMAT] : usual;
	const struct sql_format *format = sql_format_named(name);
	struct name_request names = { 0 };

	if (!format)
		return cli_misuse(call->command, "--format takes " SQL_FORMAT_NAMES ", not '%s'",
				  name);
	if (call->values[FLAG_SAMPLE] && call->values[FLAG_NO_SAMPLE])
		return cli_misuse(call->command, "give either --sample or --no-sample");
	if (call->values[FLAG_TREE] && call->operand_count > 2)
		return cli_misuse(call->command, "--tree takes one TARGET, the root of the tree");
	if (call->values[FLAG_TREE] && call->values[FLAG_ALL_SNAPSHOTS])
		return cli_misuse(call->command, "give either --tree or --all-snapshots");
	if (!name_flags_read(call, FLAG_NAMES, &names))
		return STATUS_USAGE;
	sqlite3 *database = load(call, query, &names);
	int status = database ? run_query(database, query, format) : STATUS_FAILED;

	sqlite3_close(database);
	return status;
}

static int run_sql(const struct invocation *call)
{
	char *query = read_query(call->operands[call->operand_count - 1]);
	int status = query && *query ?
			     answer(call, query) :
			     cli_misuse(call->command, "the query is empty: try 'show tables'");

	free(query);
	return status;
}

static const struct flag flags[] = {
	[FLAG_FORMAT] = { "format", SQL_FORMAT_NAMES,
			  "how to print the answer (default: box, or vertical if QUERY ends in \\G)" },
	[FLAG_ALL_SNAPSHOTS] = { "all-snapshots", NULL,
				 "load every snapshot of a dump, not only each process's last, and always add pid and snapshot_id" },
	[FLAG_NO_SAMPLE] = { "no-sample", NULL, "never ask a process for fresh allocator figures" },
	[FLAG_SAMPLE] = { "sample", NULL, "get them, and PSS, even if that may stall the process" },
	[FLAG_TREE] = { "tree", NULL, "take the process with all its descendants" },
	NAME_FLAGS(FLAG_NAMES),
	{ 0 },
};

const struct command sql_command = {
	.name = "sql",
	.usage = "[OPTION...] TARGET... QUERY",
	.summary = "query the tables with SQL",
	.details =
		"Runs QUERY, in SQLite's dialect, on a copy of the tables. They also answer to\n"
		"performance_schema.TABLE, and MySQL's memory views to sys.VIEW. 'show tables'\n"
		"and 'describe TABLE' list the names. With several processes, every table starts\n"
		"with the columns pid and snapshot_id. A QUERY of - is read from standard input.\n\n"
		"With --tree, the table processes lists the processes, and tree.TABLE has the\n"
		"totals, in which an inherited block counts once.\n",
	.examples =
		"  heapledger sql 4121 'select * from sys.memory_global_by_current_bytes'\n"
		"  heapledger sql 4121 'select * from performance_schema.malloc_stats_summary'\n"
		"  heapledger sql 4121 'select function, line, bytes_at_peak from memory_stacks'\n"
		"  heapledger sql --format csv dump.json 'select * from memory_summary_by_pool'\n"
		"  heapledger sql $(pidof nginx) 'select * from memory_global_total'\n"
		"  heapledger sql --tree nginx 'select pid, state, pss_bytes from processes'\n",
	.flags = flags,
	.min_operands = 2,
	.max_operands = -1,
	.run = run_sql,
};
