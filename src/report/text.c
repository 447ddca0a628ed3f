#include "report/text.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "report/paragraph.h"
#include "report/ranking.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/trend.h"

/* A 24-line terminal, less the prompt. */
enum { SCREEN_LINES = 23 };
enum { CLOCK_OFFSET = 11, CLOCK_LENGTH = 8, COMMAND_COLUMNS = 22, DEAD_COMMAND_COLUMNS = 16 };
enum { SECONDS_PER_HOUR = 3600, FAST_BYTES_PER_SECOND = 256 << 10 };

static const char *bold(struct text_style style)
{
	return style.colour ? "1" : NULL;
}

static bool has_reason(const struct snapshot *snapshot, const char *reason)
{
	return snapshot->reason && !strcmp(snapshot->reason, reason);
}

/* A dead ledger does not know when its process died, but may know when that was last active. */
static const char *title_time(const struct snapshot *snapshot)
{
	return has_reason(snapshot, "dead") ? snapshot_global(snapshot)->last_active_time :
					      snapshot->time;
}

/* "12:00:59" for a time on the day that the title gives; otherwise with its date. */
static struct phrase clock_of(const struct snapshot *snapshot, const char *time)
{
	const char *day = title_time(snapshot) ? title_time(snapshot) : snapshot->time;
	struct phrase phrase = { "?" };

	if (!time || strlen(time) < CLOCK_OFFSET + CLOCK_LENGTH)
		return phrase;
	bool today = time != day && day && !strncmp(time, day, CLOCK_OFFSET);

	memcpy(phrase.text, time + (today ? CLOCK_OFFSET : 0),
	       CLOCK_LENGTH + (today ? 0 : CLOCK_OFFSET));
	if (!today)
		phrase.text[CLOCK_OFFSET - 1] = ' ';
	return phrase;
}

static const char *occasion(const char *reason)
{
	static const char *const words[][2] = {
		{ "exit", "at exit" },	    { "signal", "on signal" }, { "api", "on request" },
		{ "threshold", "growing" }, { "live", "running" },     { "dead", "dead" },
	};

	for (size_t i = 0; reason && i < ARRAY_LENGTH(words); i++)
		if (!strcmp(reason, words[i][0]))
			return words[i][1];
	return "snapshot";
}

static void write_title(struct writer *out, const struct snapshot *snapshot,
			struct text_style style)
{
	const char *command = snapshot->command ? snapshot->command : "?";
	const char *time = title_time(snapshot);
	bool last_active = time && has_reason(snapshot, "dead");
	int columns = last_active ? DEAD_COMMAND_COLUMNS : COMMAND_COLUMNS;

	paragraph_colour(out, bold(style));
	writer_text(out, "heapledger: ");
	escape_column(out, command, MIN(escape_width(command), columns));
	writer_format(out, " [%ld] %s", snapshot->pid, occasion(snapshot->reason));
	paragraph_colour(out, style.colour ? "" : NULL);
	if (time) {
		writer_text(out, last_active ? ", last active " : ", ");
		escape_terminal(out, clock_of(snapshot, time).text);
		writer_text(out, " UTC");
	}
	writer_text(out, "\n");
}

static void write_headline(struct writer *out, const struct snapshot *snapshot,
			   struct text_style style)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const char *forked = table_variable(snapshot, "forked");
	bool is_forked = forked && !strcmp(forked, "ON");
	char text[256], error[80] = "";
	struct writer rest = writer_fixed(text, sizeof(text));

	if (total->current_bytes_error > 0)
		writer_print(error, sizeof(error), " (give or take %s: it moved while being read)",
			     human_bytes(total->current_bytes_error).text);
	if (total->orphan_bytes > 0)
		writer_format(&rest, ", of which %s has no thread any more",
			      human_bytes(total->orphan_bytes).text);
	paragraph_write(out, bold(style), "live", "%s%s in %s block%s%s",
			human_bytes(total->current_bytes).text, error,
			human_count(total->current_count).text,
			total->current_count == 1 ? "" : "s", text);

	rest = writer_fixed(text, sizeof(text));
	if (total->high_bytes_error > 0)
		writer_format(&rest, " (at most %s too high)",
			      human_bytes(total->high_bytes_error).text);
	else
		writer_text(&rest, " (exact)");
	if (total->high_time)
		writer_format(&rest, " at %s", clock_of(snapshot, total->high_time).text);
	if (snapshot->reset_time)
		writer_format(&rest, ", since the reset at %s",
			      clock_of(snapshot, snapshot->reset_time).text);
	paragraph_write(out, bold(style), "peak", "%s%s", human_bytes(total->high_bytes).text,
			text);
	if (!total->high_count && !snapshot->reset_time && !snapshot->warning_count && !is_forked)
		paragraph_write(
			out, bold(style), "note",
			"no call of malloc or new; memory from mmap or a private allocator is not counted");
	if (total->inherited_free_count > 0)
		paragraph_write(
			out, bold(style), "forked",
			"blocks from before the fork are in no row; it has freed %s of them",
			human_bytes(total->inherited_free_bytes).text);
	else if (is_forked)
		paragraph_write(out, bold(style), "forked",
				"blocks from before the fork are in no row");
}

/* A slow leak is easier to judge by the hour. */
static struct phrase rate_of(const struct trend_row *trend)
{
	int64_t rate = trend->growth_bytes_per_second;
	bool fast = rate >= FAST_BYTES_PER_SECOND;
	struct phrase phrase = { "under 1 B/s" };

	if (rate)
		writer_print(phrase.text, sizeof(phrase.text), fast ? "%s/s" : "%s an hour",
			     human_bytes(fast ? rate : rate * SECONDS_PER_HOUR).text);
	return phrase;
}

static bool rates_differ(const struct trend_row *a, const struct trend_row *b)
{
	int64_t lower = MIN(a->growth_bytes_per_second, b->growth_bytes_per_second);
	int64_t higher = MAX(a->growth_bytes_per_second, b->growth_bytes_per_second);

	return higher - lower > higher / 4;
}

/* Names the most specific series that grows, and returns its trend; or returns NULL. */
static const struct trend_row *name_growing_part(struct writer *out,
						 const struct snapshot *snapshot)
{
	const struct trend_row *trend = stack_ranking_fastest(snapshot, "stack");
	const struct stack_row *row = trend ? series_stack(snapshot, trend->stack_id) : NULL;

	if (row) {
		stack_text_function(out, snapshot, &row->stack);
		writer_text(out, row->stack.file ? " " : "");
		stack_text_source(out, row->stack.file, row->stack.line);
		return trend;
	}
	trend = stack_ranking_fastest(snapshot, "pool");
	if (!trend)
		trend = stack_ranking_fastest(snapshot, "event");
	if (trend)
		writer_format(out, "%s %s", trend->scope, trend->name ? trend->name : "?");
	return trend;
}

static void write_growth(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style)
{
	char name[STACK_LABEL_BYTES], text[STACK_LABEL_BYTES];
	struct writer part_name = writer_fixed(name, sizeof(name));
	struct writer line = writer_fixed(text, sizeof(text));
	const struct trend_row *whole = stack_ranking_fastest(snapshot, "global");
	const struct trend_row *part = name_growing_part(&part_name, snapshot);
	bool ended = has_reason(snapshot, "dead") || has_reason(snapshot, "exit");

	if (!whole && !part)
		return;
	if (part) {
		paragraph_write_end(&line, name, SCREEN_COLUMNS - LABEL_COLUMNS);
		writer_text(&line, " ");
	}
	const struct trend_row *first = part ? part : whole;

	writer_format(&line, "by %s", rate_of(first).text);
	if (first->since)
		writer_format(&line, " since %s", clock_of(snapshot, first->since).text);
	paragraph_write(out, style.colour ? "1;33" : NULL, ended ? "grew" : "growing", "%s", text);
	if (part && whole && rates_differ(part, whole))
		paragraph_write(out, NULL, "", "in all by %s", rate_of(whole).text);
}

static void add_figure(struct writer *list, int64_t bytes, const char *before, const char *after)
{
	if (bytes != FIGURE_NULL)
		writer_format(list, "%s%s%s%s", list->length ? ", " : "", before,
			      human_bytes(bytes).text, after);
}

/* The milliseconds since midnight of "2026-01-31T12:00:59.123Z", or -1. */
static long time_of_day_ms(const char *time)
{
	/* By how much each place multiplies what came before it. */
	static const int bases[] = { 10, 10, 0, 6, 10, 0, 6, 10, 0, 10, 10, 10 };
	long ms = 0;

	if (!time || strlen(time) < CLOCK_OFFSET + ARRAY_LENGTH(bases))
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(bases); i++)
		if (bases[i])
			ms = ms * bases[i] + (time[CLOCK_OFFSET + i] - '0');
	return ms;
}

/* A sample that was taken for this snapshot is a moment older than it. */
static bool is_earlier(const struct snapshot *snapshot, const char *time)
{
	enum { MOMENT_MS = 100 };
	long sample_ms = time_of_day_ms(time), snapshot_ms = time_of_day_ms(snapshot->time);

	return sample_ms < 0 || snapshot_ms < 0 ||
	       strncmp(time, snapshot->time, CLOCK_OFFSET) != 0 ||
	       snapshot_ms - sample_ms > MOMENT_MS;
}

static void write_malloc_summary(struct writer *out, const struct snapshot *snapshot,
				 struct text_style style)
{
	const struct table *table = &snapshot->tables[TABLE_MALLOC_SUMMARY];
	const struct malloc_summary_row *row = table->count ? table->rows : NULL;
	const char *name = table_variable(snapshot, "allocator");
	char text[256];
	struct writer list = writer_fixed(text, sizeof(text));

	if (!name)
		return;
	if (!row || !row->sample_time) {
		paragraph_write(out, bold(style), "allocator", "%s: not sampled", name);
		return;
	}
	add_figure(&list, row->allocated, "", " allocated");
	add_figure(&list, row->active, "", " active");
	add_figure(&list, row->resident, "", " resident");
	if (row->resident == FIGURE_NULL || style.all_rows)
		add_figure(&list, row->mapped, "", " mapped");
	if (style.all_rows) {
		add_figure(&list, row->retained, "", " retained");
		add_figure(&list, row->metadata, "", " metadata");
	}
	if (!list.length)
		writer_text(&list, "no statistics");
	if (is_earlier(snapshot, row->sample_time))
		writer_format(&list, " (at %s)", clock_of(snapshot, row->sample_time).text);
	paragraph_write(out, bold(style), "allocator", "%s: %s", name, text);
}

static void write_size_classes(struct writer *out, const struct snapshot *snapshot)
{
	const struct malloc_stats_row *rows = snapshot->tables[TABLE_MALLOC_STATS].rows;
	char text[256];
	struct writer list = writer_fixed(text, sizeof(text));

	for (size_t i = 0; i < snapshot->tables[TABLE_MALLOC_STATS].count; i++) {
		add_figure(&list, rows[i].allocated, "", " ");
		if (rows[i].allocated != FIGURE_NULL)
			writer_text(&list, rows[i].type ? rows[i].type : "?");
	}
	if (list.length)
		paragraph_write(out, NULL, "", "by size: %s", text);
}

static void write_resident(struct writer *out, const struct snapshot *snapshot,
			   struct text_style style)
{
	static const char *const meanings[RESIDENT_PARTS] = { " live blocks", " heapledger",
							      " held unused by malloc",
							      " stacks, files, mmap" };
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;
	char text[2][128];
	struct writer lists[2] = { writer_fixed(text[0], sizeof(text[0])),
				   writer_fixed(text[1], sizeof(text[1])) };
	int64_t total = 0;

	if (snapshot->tables[TABLE_RESIDENT].count != RESIDENT_PARTS)
		return;
	for (int part = 0; part < RESIDENT_PARTS; part++) {
		total += rows[part].bytes == FIGURE_NULL ? 0 : rows[part].bytes;
		add_figure(&lists[part % 2], rows[part].bytes, rows[part].estimated ? "~" : "",
			   meanings[part]);
	}
	paragraph_write(out, bold(style), "resident", "%s: %s,", human_bytes(total).text, text[0]);
	if (is_earlier(snapshot, rows->sample_time))
		paragraph_write(out, NULL, "", "%s (at %s)", text[1],
				clock_of(snapshot, rows->sample_time).text);
	else
		paragraph_write(out, NULL, "", "%s (~ estimates)", text[1]);
}

void text_write_allocator(struct writer *out, const struct snapshot *snapshot,
			  struct text_style style)
{
	const struct table *profiles = &snapshot->tables[TABLE_PROFILES];
	const struct profile_row *rows = profiles->rows;

	write_malloc_summary(out, snapshot, style);
	if (style.all_rows)
		write_size_classes(out, snapshot);
	write_resident(out, snapshot, style);
	if (has_reason(snapshot, "dead") && snapshot->tables[TABLE_RESIDENT].count)
		paragraph_write(out, NULL, "",
				"these are from the last sample, not from its death");
	for (size_t i = 0; i < profiles->count; i++)
		if (rows[i].path && (style.all_rows || i == profiles->count - 1))
			paragraph_write(out, bold(style), "profile", "%s", rows[i].path);
}

static long count_lines(const char *text)
{
	long lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

void text_write_summary(struct writer *out, const struct snapshot *snapshot,
			struct text_style style)
{
	struct writer ending = writer_growing(out->arena);
	size_t start = out->length;

	write_title(out, snapshot, style);
	write_headline(out, snapshot, style);
	write_growth(out, snapshot, style);
	for (size_t i = 0; i < snapshot->warning_count; i++)
		paragraph_write(out, style.colour ? "1;33" : NULL, "warning", "%s",
				snapshot->warnings[i]);
	if (stack_text_absence(snapshot))
		paragraph_write(&ending, bold(style), "stacks", "none: %s",
				stack_text_absence(snapshot));
	text_write_allocator(&ending, snapshot, style);
	ranking_write(out, snapshot, style,
		      SCREEN_LINES - count_lines(out->text + start) - count_lines(ending.text));
	writer_text(out, ending.text);
}
