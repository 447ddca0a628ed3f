#include "report/tables.h"

#include <string.h>

#include "base/os.h"
#include "base/writer.h"
#include "report/scan_rows.h"

const char *const reason_words[REASONS + 1] = {
	"api", "signal", "threshold", "exit", "live", "dead"
};
const char *const state_words[PROCESS_STATES + 1] = { "running", "dead", "exited" };
const char *const scope_words[SERIES_SCOPES + 1] = { "global",	 "pool",    "event",
						     "stack",	 "mapping", "object",
						     "resident", "mapped",  "objects" };
const char *const trend_words[TREND_KINDS + 1] = { "unknown", "steady", "growing" };

const char *const leak_words[LEAK_KINDS + 1] = { "direct", "indirect", "cycle" };
const char *const holder_words[HOLDER_KINDS + 1] = { "global",	"thread_local", "stack",
						     "mapping", "blocks",	"shared" };

/* clang-format off */
#define INTEGER(row, field) { #field, COLUMN_INTEGER, offsetof(struct row, field), NULL }
#define TEXT(row, field) { #field, COLUMN_TEXT, offsetof(struct row, field), NULL }
#define TIME(name, row, field) { name, COLUMN_TIME, offsetof(struct row, field), NULL }
#define ENUM(row, field) { #field, COLUMN_ENUM, offsetof(struct row, field), field##_words }
#define KIND(row, words) { "kind", COLUMN_ENUM, offsetof(struct row, kind), words }
#define SECONDS(name, row, field) { name, COLUMN_SECONDS, offsetof(struct row, field), NULL }
#define FIGURE(name, field) { name, COLUMN_INTEGER, offsetof(struct summary_row, field), NULL }

#define FIGURES \
	FIGURE("count_alloc", count_alloc), \
	FIGURE("count_free", count_free), \
	FIGURE("sum_number_of_bytes_alloc", bytes_alloc), \
	FIGURE("sum_number_of_bytes_free", bytes_free), \
	FIGURE("low_count_used", low_count), \
	FIGURE("current_count_used", current_count), \
	FIGURE("high_count_used", high_count), \
	FIGURE("low_number_of_bytes_used", low_bytes), \
	FIGURE("current_number_of_bytes_used", current_bytes), \
	FIGURE("high_number_of_bytes_used", high_bytes), \
	FIGURE("high_bytes_error", high_bytes_error)

#define EVENT TEXT(summary_row, event_name)
#define POOL TEXT(summary_row, pool)
#define USER TEXT(summary_row, user)
#define HOST TEXT(summary_row, host)
#define THREAD INTEGER(summary_row, thread_id)
#define ORPHANS INTEGER(summary_row, orphan_count), INTEGER(summary_row, orphan_bytes)
#define INHERITED INTEGER(summary_row, inherited_count), INTEGER(summary_row, inherited_bytes)
#define THREAD_DETAILS \
	INTEGER(summary_row, thread_os_id), TEXT(summary_row, thread_name), POOL, \
	INTEGER(summary_row, count_free_by_others), INTEGER(summary_row, bytes_free_by_others)

#define NAMED(name, row, field) { name, COLUMN_INTEGER, offsetof(struct row, field), NULL }
#define STACK_TEXT(field) { #field, COLUMN_TEXT, offsetof(struct call_stack, field), NULL }
#define CALL_STACK \
	NAMED("stack_id", call_stack, id), STACK_TEXT(pool), STACK_TEXT(event_name), \
	STACK_TEXT(function)
#define STACK_COLUMNS \
	CALL_STACK, STACK_TEXT(file), INTEGER(call_stack, line), \
	INTEGER(stack_row, count_alloc), \
	NAMED("sum_number_of_bytes_alloc", stack_row, bytes_alloc), \
	NAMED("current_count_used", stack_row, current_count), \
	NAMED("current_number_of_bytes_used", stack_row, current_bytes), \
	INTEGER(stack_row, current_bytes_error), INTEGER(stack_row, bytes_at_peak), \
	INTEGER(stack_row, samples), INTEGER(stack_row, complete), \
	INTEGER(stack_row, inherited_bytes), INTEGER(stack_row, count_alloc_error), \
	INTEGER(stack_row, count_temporary), \
	SECONDS("mean_lifetime_seconds", stack_row, mean_lifetime_ns)
#define SERIES(row) ENUM(row, scope), TEXT(row, name), INTEGER(row, stack_id)

#define TABLE(name, row, keys, ...) { \
	name, sizeof(struct row), keys, \
	sizeof((const struct column[]){ __VA_ARGS__ }) / sizeof(struct column), \
	(const struct column[]){ __VA_ARGS__ } }
#define SUMMARY(scope, keys, ...) TABLE("memory_summary_" scope, summary_row, keys, __VA_ARGS__, \
	INTEGER(summary_row, current_bytes_error))

const struct table_spec table_specs[TABLE_COUNT] = {
	[TABLE_GLOBAL] = TABLE("memory_summary_global", summary_row, 0, FIGURES, ORPHANS,
		TIME("high_time", summary_row, high_ns),
		INTEGER(summary_row, inherited_free_count),
		INTEGER(summary_row, inherited_free_bytes),
		INTEGER(summary_row, current_bytes_error), TIME("last_active_time", summary_row, last_active_ns),
		INHERITED, INTEGER(summary_row, high_realloc_bytes), INTEGER(summary_row, mapped_bytes),
		INTEGER(summary_row, resident_bytes), INTEGER(summary_row, high_resident_bytes),
		TIME("resident_time", summary_row, resident_ns), INTEGER(summary_row, parent_pid)),
	[TABLE_GLOBAL_BY_EVENT] = SUMMARY("global_by_event_name", 1, EVENT, FIGURES, ORPHANS,
		INHERITED),
	[TABLE_POOL] = SUMMARY("by_pool", 1, POOL, FIGURES, ORPHANS,
		INTEGER(summary_row, threads_live), INTEGER(summary_row, threads_exited), INHERITED),
	[TABLE_POOL_BY_EVENT] = SUMMARY("by_pool_by_event_name", 2, POOL, EVENT, FIGURES, ORPHANS),
	[TABLE_ACCOUNT] = SUMMARY("by_account", 2, USER, HOST, FIGURES),
	[TABLE_ACCOUNT_BY_EVENT] = SUMMARY("by_account_by_event_name", 3, USER, HOST, EVENT, FIGURES),
	[TABLE_USER] = SUMMARY("by_user", 1, USER, FIGURES),
	[TABLE_USER_BY_EVENT] = SUMMARY("by_user_by_event_name", 2, USER, EVENT, FIGURES),
	[TABLE_HOST] = SUMMARY("by_host", 1, HOST, FIGURES),
	[TABLE_HOST_BY_EVENT] = SUMMARY("by_host_by_event_name", 2, HOST, EVENT, FIGURES),
	[TABLE_THREAD] = SUMMARY("by_thread", 1, THREAD, FIGURES, THREAD_DETAILS),
	[TABLE_THREAD_BY_EVENT] = SUMMARY("by_thread_by_event_name", 2, THREAD, EVENT, FIGURES,
		THREAD_DETAILS),
	[TABLE_HANDOFFS] = TABLE("memory_handoffs", handoff_row, 2,
		TEXT(handoff_row, from_pool), TEXT(handoff_row, to_pool),
		INTEGER(handoff_row, count), INTEGER(handoff_row, bytes)),
	[TABLE_MALLOC_SUMMARY] = TABLE("malloc_stats_summary", malloc_summary_row, 0,
		INTEGER(malloc_summary_row, allocated), INTEGER(malloc_summary_row, active),
		INTEGER(malloc_summary_row, mapped), INTEGER(malloc_summary_row, resident),
		INTEGER(malloc_summary_row, retained), INTEGER(malloc_summary_row, metadata),
		TIME("sample_time", malloc_summary_row, sample_ns)),
	[TABLE_MALLOC_STATS] = TABLE("malloc_stats", malloc_stats_row, 1,
		TEXT(malloc_stats_row, type), INTEGER(malloc_stats_row, allocated),
		INTEGER(malloc_stats_row, nmalloc), INTEGER(malloc_stats_row, ndalloc),
		INTEGER(malloc_stats_row, nrequests), TIME("sample_time", malloc_stats_row, sample_ns)),
	[TABLE_RESIDENT] = TABLE("memory_resident", resident_row, 1,
		TEXT(resident_row, part), INTEGER(resident_row, bytes),
		INTEGER(resident_row, estimated), TIME("sample_time", resident_row, sample_ns)),
	[TABLE_PROFILES] = TABLE("heap_profiles", profile_row, 1,
		TEXT(profile_row, path), TIME("time", profile_row, time_ns)),
	[TABLE_VARIABLES] = TABLE("variables", variable_row, 1,
		TEXT(variable_row, variable_name), TEXT(variable_row, value)),
	[TABLE_MODULES] = TABLE("memory_modules", module_row, 1,
		TEXT(module_row, module), TEXT(module_row, build_id),
		INTEGER(module_row, file_bytes), INTEGER(module_row, file_mtime_ns)),
	[TABLE_STACKS] = TABLE("memory_stacks", stack_row, 1, STACK_COLUMNS),
	[TABLE_STACK_FRAMES] = TABLE("memory_stack_frames", stack_frame_row, 2,
		INTEGER(stack_frame_row, stack_id), INTEGER(stack_frame_row, depth),
		TEXT(stack_frame_row, module), TEXT(stack_frame_row, build_id),
		INTEGER(stack_frame_row, offset), TEXT(stack_frame_row, function),
		TEXT(stack_frame_row, file), INTEGER(stack_frame_row, line),
		INTEGER(stack_frame_row, inlined), TEXT(stack_frame_row, runtime)),
	[TABLE_HISTORY] = TABLE("memory_history", history_row, 1,
		SERIES(history_row), TIME("time", history_row, start_ns), INTEGER(history_row, low_bytes),
		INTEGER(history_row, high_bytes), TIME("end_time", history_row, end_ns)),
	[TABLE_TRENDS] = TABLE("memory_trends", trend_row, 1,
		SERIES(trend_row), ENUM(trend_row, trend),
		INTEGER(trend_row, growth_bytes_per_second), TIME("since", trend_row, since_ns)),
	[TABLE_MAPPINGS] = TABLE("memory_mappings", mapping_row, 1,
		CALL_STACK, TEXT(mapping_row, kind), INTEGER(mapping_row, count),
		INTEGER(mapping_row, mapped_bytes), INTEGER(mapping_row, resident_bytes),
		STACK_TEXT(file), INTEGER(call_stack, line)),
	[TABLE_PROCESSES] = TABLE("processes", process_row, 1,
		INTEGER(process_row, pid), INTEGER(process_row, parent_pid),
		TEXT(process_row, command), ENUM(process_row, state),
		INTEGER(process_row, rss_bytes), INTEGER(process_row, pss_bytes),
		NAMED("current_count_used", process_row, current_count),
		NAMED("current_number_of_bytes_used", process_row, current_bytes),
		NAMED("high_number_of_bytes_used", process_row, high_bytes),
		INTEGER(process_row, inherited_bytes), INTEGER(process_row, mapped_bytes),
		ENUM(process_row, trend), INTEGER(process_row, growth_bytes_per_second),
		TIME("start_time", process_row, start_ns), TIME("last_active_time", process_row, last_active_ns),
		INTEGER(process_row, in_total), TEXT(process_row, title)),
	[TABLE_OBJECTS] = TABLE("memory_objects", stack_row, 1, STACK_COLUMNS),
	[TABLE_SIZES] = TABLE("memory_sizes", size_row, 2,
		INTEGER(size_row, low_bytes), INTEGER(size_row, high_bytes),
		INTEGER(size_row, count_alloc), NAMED("current_count_used", size_row, current_count)),
	[TABLE_SCAN] = TABLE("memory_scan", scan_row, 0,
		TIME("time", scan_row, time_ns), SECONDS("pause_seconds", scan_row, pause_ns),
		INTEGER(scan_row, found_count), INTEGER(scan_row, found_bytes),
		INTEGER(scan_row, expected_count), INTEGER(scan_row, expected_bytes),
		INTEGER(scan_row, lost_count), INTEGER(scan_row, lost_bytes),
		INTEGER(scan_row, complete),
		INTEGER(scan_row, suppressed_count), INTEGER(scan_row, suppressed_bytes)),
	[TABLE_LEAKS] = TABLE("memory_leaks", leak_row, 1,
		KIND(leak_row, leak_words), INTEGER(leak_row, stack_id), TEXT(leak_row, pool),
		TEXT(leak_row, event_name), TEXT(leak_row, type), TEXT(leak_row, function),
		TEXT(leak_row, file), INTEGER(leak_row, line), INTEGER(leak_row, count),
		INTEGER(leak_row, bytes), INTEGER(leak_row, estimated),
		INTEGER(leak_row, block_bytes), ENUM(leak_row, trend),
		INTEGER(leak_row, growth_bytes_per_second)),
	[TABLE_HOLDERS] = TABLE("memory_holders", holder_row, 1,
		INTEGER(holder_row, holder_id), INTEGER(holder_row, parent_id),
		KIND(holder_row, holder_words), TEXT(holder_row, name), TEXT(holder_row, file),
		INTEGER(holder_row, line), TEXT(holder_row, type), INTEGER(holder_row, stack_id),
		INTEGER(holder_row, count), INTEGER(holder_row, bytes),
		INTEGER(holder_row, retained_count), INTEGER(holder_row, retained_bytes),
		TEXT(holder_row, function), INTEGER(holder_row, line_percent),
		TEXT(holder_row, module), ENUM(holder_row, trend),
		INTEGER(holder_row, growth_bytes_per_second)),
	[TABLE_TYPES] = TABLE("memory_types", type_row, 0,
		TEXT(type_row, type), INTEGER(type_row, count), INTEGER(type_row, bytes),
		INTEGER(type_row, lost_bytes)),
};
/* clang-format on */

void *table_reserve(struct snapshot *snapshot, enum table_id table, size_t capacity)
{
	void *rows = arena_array(&snapshot->arena, capacity, table_specs[table].row_bytes);

	snapshot->tables[table] = (struct table){ rows, 0 };
	return rows;
}

void *table_make(struct snapshot *snapshot, enum table_id table, size_t count)
{
	void *rows = table_reserve(snapshot, table, count);

	snapshot->tables[table].count = rows ? count : 0;
	return rows;
}

const char *time_spell(int64_t time_ns, struct phrase *buffer)
{
	if (!time_ns)
		return NULL;
	*buffer = human_time(time_ns);
	return buffer->text;
}

const char *column_spell(const struct column *column, void *row, struct phrase *buffer)
{
	if (column->type == COLUMN_TIME)
		return time_spell(*column_integer(column, row), buffer);
	if (column->type == COLUMN_SECONDS) {
		int64_t length_ns = *column_integer(column, row);

		writer_print(buffer->text, sizeof(buffer->text), "%ld.%09ld",
			     length_ns / NS_PER_SECOND, length_ns % NS_PER_SECOND);
		return length_ns < 0 ? NULL : buffer->text;
	}
	if (column->type == COLUMN_ENUM)
		return *column_enum(column, row) < 0 ? NULL :
						       column->words[*column_enum(column, row)];
	return *column_text(column, row);
}

const char *table_variable(const struct snapshot *snapshot, const char *name)
{
	table_each(const struct variable_row, row, snapshot, TABLE_VARIABLES)
		if (row->variable_name && !strcmp(row->variable_name, name))
			return row->value;
	return NULL;
}

int64_t table_variable_number(const struct snapshot *snapshot, const char *name)
{
	enum { MOST_DIGITS = 18 };
	const char *text = table_variable(snapshot, name);
	size_t digits = text ? strspn(text, "0123456789") : 0;
	int64_t number = 0;

	if (!digits || digits > MOST_DIGITS)
		return FIGURE_NULL;
	for (size_t i = 0; i < digits; i++)
		number = number * 10 + (text[i] - '0');
	return number;
}

static bool variable_is(const struct snapshot *snapshot, const char *name, const char *value)
{
	return table_variable(snapshot, name) && !strcmp(table_variable(snapshot, name), value);
}

bool snapshot_is_forked(const struct snapshot *snapshot)
{
	return variable_is(snapshot, "forked", "ON");
}

bool snapshot_is_light(const struct snapshot *snapshot)
{
	return variable_is(snapshot, "mode", "light");
}

bool snapshot_is_attached(const struct snapshot *snapshot)
{
	return table_variable(snapshot, "attach_time");
}

bool snapshot_has_whole_heap(const struct snapshot *snapshot)
{
	return !table_variable(snapshot, "heap_hidden") && !snapshot_is_attached(snapshot) &&
	       (!snapshot_is_forked(snapshot) ||
		snapshot_global(snapshot)->inherited_bytes != FIGURE_NULL);
}

bool snapshot_uses_allocator(const struct snapshot *snapshot, const char *name)
{
	return variable_is(snapshot, "allocator", name);
}
