#include "report/text.h"

#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/texts.h"
#include "report/paragraph.h"
#include "report/ranking.h"
#include "report/resident_text.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/time_text.h"

/* A 24-line terminal, less the prompt. */
enum { SCREEN_LINES = 23 };
enum { COMMAND_COLUMNS = 22, DEAD_COMMAND_COLUMNS = 16 };

static const char *bold(struct text_style style)
{
	return style.colour ? "1" : NULL;
}

static bool has_ended(const struct snapshot *snapshot)
{
	return snapshot_state(snapshot) != PROCESS_RUNNING;
}

static const char *const occasions[REASONS] = {
	[REASON_API] = "on request", [REASON_SIGNAL] = "on signal", [REASON_THRESHOLD] = "growing",
	[REASON_EXIT] = "at exit",   [REASON_LIVE] = "running",	    [REASON_DEAD] = "dead",
};

static void write_title(struct writer *out, const struct snapshot *snapshot,
			struct text_style style)
{
	const char *command = or_unknown(snapshot->command);
	int64_t time = time_text_of_title(snapshot);
	bool last_active = time && snapshot->reason == REASON_DEAD;
	int columns = last_active ? DEAD_COMMAND_COLUMNS : COMMAND_COLUMNS;

	paragraph_colour(out, bold(style));
	writer_text(out, "heapledger: ");
	escape_column(out, command, MIN(escape_width(command), columns));
	writer_format(out, " [%ld] %s", snapshot->pid, occasions[snapshot->reason]);
	paragraph_colour(out, style.colour ? "" : NULL);
	if (time) {
		writer_text(out, last_active ? ", last active " : ", ");
		escape_terminal(out, time_text_date(time).text);
		writer_text(out, " UTC");
	}
	writer_text(out, "\n");
}

/* Nothing moves in a dead ledger, but a kill can leave a batch of frees half sent. */
static const char *why_inexact(const struct snapshot *snapshot)
{
	if (snapshot_is_light(snapshot))
		return "light mode estimates it";
	return snapshot->reason == REASON_DEAD ? "it died in the middle of a call" :
						 "it moved while being read";
}

static void write_live(struct writer *out, const struct snapshot *snapshot, struct text_style style)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const char *rough = snapshot_is_light(snapshot) ? "~" : "";
	char text[256], error[80] = "";
	struct writer rest = writer_fixed(text, sizeof(text));

	if (total->current_bytes_error > 0)
		writer_print(error, sizeof(error), " (give or take %s: %s)",
			     human_bytes(total->current_bytes_error).text, why_inexact(snapshot));
	if (snapshot_is_attached(snapshot))
		writer_text(&rest, " since attach");
	if (total->orphan_bytes > 0)
		writer_format(&rest, ", of which %s%s has no thread any more", rough,
			      human_bytes(total->orphan_bytes).text);
	paragraph_write(out, bold(style), "live", "%s%s%s in %s%s block%s%s", rough,
			human_bytes(total->current_bytes).text, error, rough,
			human_count(total->current_count).text,
			total->current_count == 1 ? "" : "s", text);
}

static void write_objects(struct writer *out, const struct snapshot *snapshot,
			  struct text_style style)
{
	int64_t bytes = 0;

	table_each(const struct stack_row, row, snapshot, TABLE_OBJECTS)
		figure_add(&bytes, row->current_bytes);
	if (bytes > snapshot_global(snapshot)->current_bytes / 10)
		paragraph_write(out, bold(style), "objects",
				"~%s more in Python's own arenas, which only the stacks include",
				human_bytes(bytes).text);
}

static void write_inherited(struct writer *out, const struct snapshot *snapshot,
			    struct text_style style)
{
	const struct summary_row *total = snapshot_global(snapshot);
	char freed[64] = "";

	if (!snapshot_is_forked(snapshot) && total->inherited_free_count <= 0)
		return;
	if (total->inherited_free_count > 0)
		writer_print(freed, sizeof(freed),
			     total->inherited_bytes == FIGURE_NULL ? "; it has freed %s of them" :
								     ", after freeing %s",
			     human_bytes(total->inherited_free_bytes).text);
	if (total->inherited_bytes == FIGURE_NULL)
		paragraph_write(out, bold(style), "forked",
				"blocks from before the fork are in no row%s", freed);
	else
		paragraph_write(out, bold(style), "inherited",
				"%s%s in %s block%s from before the fork%s",
				snapshot_is_light(snapshot) ? "~" : "",
				human_bytes(total->inherited_bytes).text,
				human_count(total->inherited_count).text,
				total->inherited_count == 1 ? "" : "s", freed);
}

static void write_peak(struct writer *out, const struct snapshot *snapshot, struct text_style style)
{
	enum { LEAST_REALLOC_BYTES = 128 << 10, REALLOC_SHARE_DIVISOR = 20 };
	const struct summary_row *total = snapshot_global(snapshot);
	char text[256];
	struct writer rest = writer_fixed(text, sizeof(text));

	if (snapshot_is_light(snapshot))
		writer_format(
			&rest, " (give or take %s)",
			human_bytes(MAX(total->high_bytes_error, total->current_bytes_error)).text);
	else if (total->high_bytes_error > 0)
		writer_format(&rest, " (at most %s too high)",
			      human_bytes(total->high_bytes_error).text);
	else
		writer_text(&rest, " (exact)");
	if (total->high_ns)
		writer_format(&rest, " at %s", time_text_clock(snapshot, total->high_ns).text);
	if (snapshot->reset_ns)
		writer_format(&rest, ", since the reset at %s",
			      time_text_clock(snapshot, snapshot->reset_ns).text);
	if (total->high_realloc_bytes >=
	    MAX(LEAST_REALLOC_BYTES, total->high_bytes / REALLOC_SHARE_DIVISOR))
		writer_format(
			&rest,
			", of which %s is the old block of a realloc; --max-rss checks what was resident",
			human_bytes(total->high_realloc_bytes).text);
	paragraph_write(out, bold(style), "peak", "%s%s%s", snapshot_is_light(snapshot) ? "~" : "",
			human_bytes(total->high_bytes).text, text);
	if (!total->high_count && !snapshot->reset_ns && !snapshot->warning_count &&
	    !snapshot_is_forked(snapshot) && !snapshot_is_light(snapshot))
		paragraph_write(
			out, bold(style), "note",
			"no call of malloc or new; memory from mmap or a private allocator is not in these figures");
}

static void add_figure(struct writer *list, int64_t bytes, const char *before, const char *after)
{
	if (bytes != FIGURE_NULL)
		writer_format(list, "%s%s%s%s", list->length ? ", " : "", before,
			      human_bytes(bytes).text, after);
}

bool text_glibc_was_not_asked(const struct snapshot *snapshot)
{
	const struct table *table = &snapshot->tables[TABLE_MALLOC_SUMMARY];
	const struct malloc_summary_row *row = table->rows;

	return table->count && row && row->sample_ns && row->allocated == FIGURE_NULL &&
	       snapshot_uses_allocator(snapshot, "glibc");
}

static const char *why_not_sampled(const struct snapshot *snapshot)
{
	if (text_glibc_was_not_asked(snapshot))
		return has_ended(snapshot) ?
			       "not asked, as that might stall the program" :
			       "not asked, as that might stall the program; --sample insists";
	if (has_ended(snapshot))
		return "not sampled";
	return "not sampled; it can answer only when the program allocates";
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
	if (!row || !row->sample_ns || text_glibc_was_not_asked(snapshot)) {
		paragraph_write(out, bold(style), "allocator", "%s: %s", name,
				why_not_sampled(snapshot));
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
	writer_text(&list, time_text_if_earlier(snapshot, row->sample_ns).text);
	paragraph_write(out, bold(style), "allocator", "%s: %s", name, text);
}

static void write_size_classes(struct writer *out, const struct snapshot *snapshot)
{
	char text[256];
	struct writer list = writer_fixed(text, sizeof(text));

	table_each(const struct malloc_stats_row, row, snapshot, TABLE_MALLOC_STATS) {
		add_figure(&list, row->allocated, "", " ");
		if (row->allocated != FIGURE_NULL)
			writer_text(&list, or_unknown(row->type));
	}
	if (list.length)
		paragraph_write(out, NULL, "", "by size: %s", text);
}

void text_write_allocator(struct writer *out, const struct snapshot *snapshot,
			  struct text_style style)
{
	const struct table *profiles = &snapshot->tables[TABLE_PROFILES];
	const struct profile_row *rows = profiles->rows;

	write_malloc_summary(out, snapshot, style);
	if (style.all_rows)
		write_size_classes(out, snapshot);
	resident_text_write(out, snapshot, style);
	for (size_t i = 0; i < profiles->count; i++)
		if (rows[i].path && (style.all_rows || i == profiles->count - 1))
			paragraph_write(out, bold(style), "profile", "%s", rows[i].path);
}

long text_lines_left(const char *text)
{
	long lines = SCREEN_LINES;

	for (; *text; text++)
		lines -= *text == '\n';
	return lines;
}

void text_write_warnings(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style)
{
	for (size_t i = 0; i < snapshot->warning_count; i++)
		paragraph_write(out, style.colour ? "1;33" : NULL, "warning", "%s",
				snapshot->warnings[i]);
}

void text_write_summary(struct writer *out, const struct snapshot *snapshot,
			struct text_style style)
{
	struct writer ending = writer_growing(out->arena);
	size_t start = out->length;

	write_title(out, snapshot, style);
	writer_text(out, or_blank(style.headlines));
	write_live(out, snapshot, style);
	write_objects(out, snapshot, style);
	write_inherited(out, snapshot, style);
	write_peak(out, snapshot, style);
	text_write_warnings(out, snapshot, style);
	if (stack_text_absence(snapshot))
		paragraph_write(&ending, bold(style), "stacks", "none: %s",
				stack_text_absence(snapshot));
	text_write_allocator(&ending, snapshot, style);
	ranking_write(out, snapshot, style,
		      text_lines_left(out->text + start) + text_lines_left(ending.text) -
			      SCREEN_LINES - 1);
	writer_text(out, ending.text);
}
