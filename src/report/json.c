#include "report/json.h"

#include "base/escape.h"
#include "report/stacks.h"
#include "report/tables.h"

static void write_text(struct writer *out, const char *separator, const char *key, const char *text)
{
	writer_format(out, "%s\"%s\":", separator, key);
	if (text)
		escape_json(out, text);
	else
		writer_text(out, "null");
}

/* Writes the columns from `first` on. If that is not 0, the caller has begun the object. */
static void write_row(struct writer *out, const struct table_spec *spec, void *row, size_t first)
{
	struct phrase time;

	for (size_t i = first; i < spec->column_count; i++) {
		const struct column *column = &spec->columns[i];
		const char *separator = i ? "," : "{";

		if (column->type == COLUMN_SECONDS && column_spell(column, row, &time))
			writer_format(out, "%s\"%s\":%s", separator, column->name, time.text);
		else if (column->type != COLUMN_INTEGER)
			write_text(out, separator, column->name, column_spell(column, row, &time));
		else if (*column_integer(column, row) == FIGURE_NULL)
			write_text(out, separator, column->name, NULL);
		else
			writer_format(out, "%s\"%s\":%ld", separator, column->name,
				      *column_integer(column, row));
	}
	writer_text(out, "}");
}

static void write_frames(struct writer *out, const struct snapshot *snapshot)
{
	const char *separator = "";

	for (struct frame_rows rows = { 0 }; frame_rows_next(snapshot, &rows); separator = ",") {
		writer_text(out, separator);
		write_row(out, &table_specs[TABLE_STACK_FRAMES], &rows.row, 0);
	}
}

static bool has_many_frames(const struct snapshot *snapshot)
{
	size_t count = 0;

	for (size_t i = 0; i < stack_count(snapshot); i++)
		count += stack_at(snapshot, i)->depth;
	return count > JSON_MOST_FRAME_ROWS;
}

static void write_shared_frames(struct writer *out, const struct snapshot *snapshot)
{
	writer_text(out, ",\"shared_frames\":{\"frames\":[");
	for (size_t i = 0; i < snapshot->frames.count; i++) {
		const struct frame *frame = frame_named(snapshot, snapshot->frames.list[i]);

		for (int64_t depth = 0; frame; frame = frame->inlined_into, depth++) {
			struct stack_frame_row row = frame_row(frame, 0, depth);

			writer_format(out, "%s{\"frame_id\":%zu", i || depth ? "," : "", i);
			write_row(out, &table_specs[TABLE_STACK_FRAMES], &row, 1);
		}
	}
	writer_text(out, "],\"stacks\":[");
	for (size_t i = 0; i < stack_count(snapshot); i++) {
		const struct call_stack *stack = stack_at(snapshot, i);

		writer_format(out, "%s[%ld", i ? "," : "", stack->id);
		for (size_t depth = 0; depth < stack->depth; depth++)
			writer_format(out, ",%u", stack->frames[depth]->index);
		writer_text(out, "]");
	}
	writer_text(out, "]}");
}

/* Reserves generously: untouched pages are free, but each growth leaves a copy in the arena. */
static void make_room(struct writer *out, const struct snapshot *snapshot)
{
	enum { COLUMN_BYTES = 48 };
	size_t bytes = 0;

	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		bytes += snapshot->tables[table].count * table_specs[table].column_count *
			 COLUMN_BYTES;
	writer_reserve(out, bytes);
}

void json_write_snapshot(struct writer *out, const struct snapshot *snapshot)
{
	bool shares_frames = has_many_frames(snapshot);
	struct phrase time;

	make_room(out, snapshot);
	writer_format(out, "{\"format\":\"" JSON_FORMAT_NAME "\",\"version\":%d,\"pid\":%ld",
		      shares_frames ? JSON_SHARED_FRAMES_VERSION : JSON_FORMAT_VERSION,
		      snapshot->pid);
	write_text(out, ",", "command", snapshot->command);
	write_text(out, ",", "time", time_spell(snapshot->time_ns, &time));
	write_text(out, ",", "reason", reason_words[snapshot->reason]);
	write_text(out, ",", "start_time", time_spell(snapshot->start_ns, &time));
	write_text(out, ",", "reset_time", time_spell(snapshot->reset_ns, &time));
	writer_format(out, ",\"ledger_version\":%ld,\"clamps\":%ld,\"warnings\":[",
		      snapshot->ledger_version, snapshot->clamps);
	for (size_t i = 0; i < snapshot->warning_count; i++) {
		writer_text(out, i ? "," : "");
		escape_json(out, snapshot->warnings[i]);
	}
	writer_text(out, "],\"tables\":{");
	for (enum table_id table = 0; table < TABLE_COUNT; table++) {
		if (table == TABLE_STACK_FRAMES && shares_frames)
			continue;
		writer_format(out, "%s\"%s\":[", table ? "," : "", table_specs[table].name);
		for (size_t i = 0; i < snapshot->tables[table].count; i++) {
			writer_text(out, i ? "," : "");
			write_row(out, &table_specs[table], table_row(snapshot, table, i), 0);
		}
		if (table == TABLE_STACK_FRAMES && !snapshot->tables[table].count)
			write_frames(out, snapshot);
		writer_text(out, "]");
	}
	writer_text(out, "}");
	if (shares_frames)
		write_shared_frames(out, snapshot);
	writer_text(out, "}\n");
}
