#include "cli/target/dump_tables.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "base/texts.h"
#include "cli/common/cli.h"
#include "cli/target/dump_stacks.h"
#include "report/json.h"
#include "report/scan_rows.h"
#include "report/tables.h"

/* jq writes a large integer as 1e+17. */
static bool read_integer(const json_t *value, int64_t *integer)
{
	double real = json_real_value(value);

	*integer = FIGURE_NULL;
	if (json_is_integer(value))
		*integer = json_integer_value(value);
	else if (json_is_real(value) && real > -0x1p63 && real < 0x1p63 &&
		 real == (double)(int64_t)real)
		*integer = (int64_t)real;
	return *integer != FIGURE_NULL;
}

/* Reads an RFC 3339 time to the millisecond. Returns 0 for any other text. */
static int64_t nanoseconds_of(const char *time)
{
	struct tm date = { 0 };
	const char *rest = strptime(time, "%Y-%m-%d", &date);
	char *zone;

	if (!rest || !*rest || !(rest = strptime(rest + 1, "%H:%M:%S", &date)))
		return 0;
	double fraction = *rest == '.' ? strtod(rest, &zone) : 0;

	rest = strptime(*rest == '.' ? zone : rest, "%z", &date);
	if (!rest || *rest || !(fraction < 1) || date.tm_year < 70 || date.tm_year > 300)
		return 0;
	int64_t offset_seconds = date.tm_gmtoff;
	int64_t unix_ms =
		(timegm(&date) - offset_seconds) * 1000 + (int64_t)(fraction * 1000 + 0.5);

	return unix_ms > 0 ? unix_ms * NS_PER_MS : 0;
}

static bool read_text(struct snapshot *snapshot, const json_t *value, const char **text)
{
	*text = json_is_string(value) ? arena_text(&snapshot->arena, json_string_value(value)) :
					NULL;
	return *text;
}

/* Tools that know dates write them back in local time, so any offset is accepted. */
static bool read_time(const json_t *value, int64_t *time_ns)
{
	*time_ns = json_is_string(value) ? nanoseconds_of(json_string_value(value)) : 0;
	return *time_ns;
}

static bool read_seconds(const json_t *value, int64_t *length_ns)
{
	double real_ns = json_number_value(value) * NS_PER_SECOND;

	*length_ns = json_is_number(value) && real_ns >= 0 && real_ns < 0x1p63 ? llround(real_ns) :
										 FIGURE_NULL;
	return *length_ns != FIGURE_NULL;
}

static bool read_column(struct snapshot *snapshot, const struct column *column, const json_t *value,
			void *row)
{
	if (column->type == COLUMN_TEXT)
		return read_text(snapshot, value, column_text(column, row));
	if (column->type == COLUMN_TIME)
		return read_time(value, column_integer(column, row));
	if (column->type == COLUMN_SECONDS)
		return read_seconds(value, column_integer(column, row));
	if (column->type == COLUMN_INTEGER)
		return read_integer(value, column_integer(column, row));
	*column_enum(column, row) = cli_find_word(column->words, json_string_value(value));
	return *column_enum(column, row) >= 0;
}

static bool is_absent(const json_t *value)
{
	return !value || json_is_null(value);
}

/* What heapledger counts itself is always known. The allocator's figures need not be. */
static bool is_required(enum table_id table, size_t index)
{
	static const char *const others[TABLE_COUNT][5] = {
		[TABLE_STACKS] = { "current_count_used", "current_number_of_bytes_used" },
		[TABLE_OBJECTS] = { "current_count_used", "current_number_of_bytes_used" },
		[TABLE_HISTORY] = { "time", "end_time", "low_bytes", "high_bytes" },
		[TABLE_TRENDS] = { "trend" },
		[TABLE_PROCESSES] = { "state" },
		[TABLE_MAPPINGS] = { "kind", "count", "mapped_bytes" },
		[TABLE_LEAKS] = { "count", "bytes" },
		[TABLE_HOLDERS] = { "kind", "count", "bytes", "retained_count", "retained_bytes" },
	};
	const struct column *column = &table_specs[table].columns[index];

	for (size_t i = 0; i < ARRAY_LENGTH(others[table]); i++)
		if (is_same_text(others[table][i], column->name))
			return true;
	return index < table_specs[table].key_count || table == TABLE_SCAN ||
	       (table <= TABLE_HANDOFFS && column->type == COLUMN_INTEGER &&
		strcmp(column->name, "thread_os_id") != 0 &&
		column->offset < offsetof(struct summary_row, current_bytes_error));
}

static bool fill_row(struct snapshot *snapshot, enum table_id table, size_t index,
		     const json_t *object, struct writer *why)
{
	const struct table_spec *spec = &table_specs[table];
	void *row = table_row(snapshot, table, index);
	static const char *const faults[] = {
		[COLUMN_INTEGER] = "not a whole number",
		[COLUMN_TEXT] = "not text",
		[COLUMN_TIME] = "not a time such as 2026-01-31T23:59:59.123Z",
		[COLUMN_ENUM] = "not one of its known words",
		[COLUMN_SECONDS] = "not a number of seconds",
	};

	for (size_t i = 0; i < spec->column_count; i++) {
		const struct column *column = &spec->columns[i];
		const json_t *value = json_object_get(object, column->name);
		if (read_column(snapshot, column, value, row))
			continue;
		if (is_absent(value) && !is_required(table, i))
			continue;
		writer_format(why, "in row %zu of %s, %s ", index + 1, spec->name, column->name);
		if (json_is_string(value) && column->type != COLUMN_INTEGER)
			writer_format(why, "\"%s\" ", json_string_value(value));
		writer_format(why, "is %s", is_absent(value) ? "missing" : faults[column->type]);
		return false;
	}
	return true;
}

static bool is_possible_count(enum table_id table, size_t count)
{
	if (table == TABLE_GLOBAL || table == TABLE_MALLOC_SUMMARY)
		return count == 1;
	if (table == TABLE_SCAN)
		return count <= 1;
	return table != TABLE_RESIDENT || !count || count == RESIDENT_PARTS ||
	       count == OUTSIDE_PARTS;
}

static bool fill_table(struct snapshot *snapshot, enum table_id table, const json_t *rows,
		       struct writer *why)
{
	const struct table_spec *spec = &table_specs[table];
	size_t count = json_array_size(rows);

	if (table == TABLE_MALLOC_SUMMARY && !count)
		count = 1;
	if (!is_absent(rows) && !json_is_array(rows)) {
		writer_format(why, "%s is not a list of rows", spec->name);
		return false;
	}
	if (!is_possible_count(table, count)) {
		writer_format(why, "%s cannot have %zu rows", spec->name, count);
		return false;
	}
	cli_must(table_make(snapshot, table, count));
	for (size_t i = 0; i < count; i++)
		if (!fill_row(snapshot, table, i, json_array_get(rows, i), why))
			return false;
	return true;
}

/* Each row's parent is the row before it, or one of that row's ancestors. */
static bool check_holders(const struct snapshot *snapshot, struct writer *why)
{
	const struct holder_row *rows = snapshot->tables[TABLE_HOLDERS].rows;

	for (int64_t id = 1; id <= (int64_t)snapshot->tables[TABLE_HOLDERS].count; id++) {
		const struct holder_row *row = &rows[id - 1];
		int64_t above = id > 1 ? id - 1 : FIGURE_NULL;

		while (above != FIGURE_NULL && above != row->parent_id)
			above = rows[above - 1].parent_id;
		if (row->holder_id == id && above == row->parent_id && (row->name || above > 0))
			continue;
		writer_format(
			why,
			"row %ld of memory_holders is out of place: keep the rows of this tree as they were written",
			id);
		return false;
	}
	return true;
}

/* A dump of the first release lacks some members. */
static int64_t integer_or_zero(const json_t *object, const char *name)
{
	int64_t integer;

	return read_integer(json_object_get(object, name), &integer) ? integer : 0;
}

/* Returns the name of what is missing, or NULL. */
static const char *fill_heading(struct snapshot *snapshot, const json_t *root)
{
	const json_t *warnings = json_object_get(root, "warnings");

	snapshot->warnings = cli_must(
		arena_array(&snapshot->arena, json_array_size(warnings), sizeof(const char *)));
	for (size_t i = 0; i < json_array_size(warnings); i++)
		snapshot->warning_count += read_text(snapshot, json_array_get(warnings, i),
						     &snapshot->warnings[snapshot->warning_count]);
	snapshot->ledger_version = integer_or_zero(root, "ledger_version");
	snapshot->clamps = integer_or_zero(root, "clamps");
	read_time(json_object_get(root, "start_time"), &snapshot->start_ns);
	read_time(json_object_get(root, "reset_time"), &snapshot->reset_ns);
	if (!read_integer(json_object_get(root, "pid"), &snapshot->pid))
		return "pid";
	if (!read_text(snapshot, json_object_get(root, "command"), &snapshot->command))
		return "command";
	if (!read_time(json_object_get(root, "time"), &snapshot->time_ns))
		return "time";
	int reason =
		cli_find_word(reason_words, json_string_value(json_object_get(root, "reason")));

	if (reason < 0)
		return "reason";
	snapshot->reason = reason;
	return NULL;
}

bool dump_fill_snapshot(struct snapshot *snapshot, const json_t *root, struct writer *why)
{
	const json_t *tables = json_object_get(root, "tables");
	const json_t *shared = json_object_get(root, "shared_frames");
	int64_t version;

	if (read_integer(json_object_get(root, "version"), &version) &&
	    version > JSON_SHARED_FRAMES_VERSION) {
		writer_text(why, "its format is newer than this heapledger: upgrade to read it");
		return false;
	}
	const char *missing = version < 1	      ? "version" :
			      !json_is_object(tables) ? "tables" :
							fill_heading(snapshot, root);

	if (missing) {
		writer_format(why, "the snapshot has no valid \"%s\"", missing);
		return false;
	}
	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		if (!fill_table(snapshot, table,
				table == TABLE_STACK_FRAMES && shared ?
					dump_shared_frame_rows(shared) :
					json_object_get(tables, table_specs[table].name),
				why))
			return false;
	cli_must(snapshot->arena.failed ? NULL : snapshot);
	return check_holders(snapshot, why) && dump_link_stacks(snapshot, shared, why);
}
