#include "cli/tree/process_lines.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/human.h"
#include "cli/common/array.h"
#include "cli/tree/shares.h"
#include "report/tables.h"

enum { PID_COLUMNS = 7, COMMAND_COLUMNS = 15, STATE_COLUMNS = 7, FIGURE_COLUMNS = 10 };
enum { OUTLIER_FACTOR = 2, OUTLIER_BYTES = 1 << 20 };

/* Each level puts more processes on one line than the level before. */
enum grouping { GROUP_NONE, GROUP_EXITED, GROUP_SIBLINGS, GROUP_PROGRAM };

struct line {
	struct process_row row;
	const struct process_row *largest;
	int64_t count;
	int64_t all_live_bytes;
};

static const char *or_unknown(const char *text)
{
	return text ? text : "?";
}

static bool are_alike(const struct process_row *a, const struct process_row *b,
		      enum grouping grouping)
{
	/* Each reload leaves old workers behind, which are of little interest. */
	if (grouping == GROUP_EXITED &&
	    (a->state != PROCESS_EXITED || a->in_total == 1 || b->in_total == 1))
		return false;
	return (grouping == GROUP_PROGRAM || a->parent_pid == b->parent_pid) &&
	       (a->trend == TREND_GROWING) == (b->trend == TREND_GROWING) && a->state == b->state &&
	       !strcmp(or_unknown(a->command), or_unknown(b->command));
}

static void add_to_line(struct line *line, const struct process_row *row)
{
	struct process_row *sum = &line->row;

	if (row->current_bytes > line->largest->current_bytes)
		line->largest = row;
	line->count++;
	figure_add(&line->all_live_bytes, row->current_bytes);
	/* Processes that have ended need not have held their blocks at the same time. */
	sum->current_bytes = line->largest->current_bytes;
	if (row->state == PROCESS_RUNNING && sum->current_bytes != FIGURE_NULL)
		sum->current_bytes = line->all_live_bytes;
	sum->inherited_bytes = MAX(sum->inherited_bytes, row->inherited_bytes);
	sum->high_bytes = MAX(sum->high_bytes, row->high_bytes);
	sum->rss_bytes = MAX(sum->rss_bytes, row->rss_bytes);
	if (row->pss_bytes == FIGURE_NULL)
		sum->pss_bytes = FIGURE_NULL;
	else if (sum->pss_bytes != FIGURE_NULL)
		figure_add(&sum->pss_bytes, row->pss_bytes);
}

/* Returns how many lines there are. A row that is `alone` shares no line. */
static size_t make_lines(const struct table *table, const bool *alone, enum grouping grouping,
			 struct line *lines)
{
	const struct process_row *rows = table->rows;
	size_t count = 0;

	for (size_t i = 0; i < table->count; i++) {
		size_t at = alone[i] || grouping == GROUP_NONE ? count : 0;

		while (at < count && (alone[lines[at].largest - rows] ||
				      !are_alike(&lines[at].row, &rows[i], grouping)))
			at++;
		if (at < count)
			add_to_line(&lines[at], &rows[i]);
		else
			lines[count++] = (struct line){ rows[i], &rows[i], 1,
							MAX(rows[i].current_bytes, 0) };
	}
	return count;
}

static bool has_outlier(const struct line *line)
{
	int64_t largest = line->largest->current_bytes;

	return line->count > 2 && largest > OUTLIER_BYTES &&
	       largest / OUTLIER_FACTOR > (line->all_live_bytes - largest) / (line->count - 1);
}

/* The root has a line of its own, and so has a process that holds far more than its like. */
static size_t group(const struct table *table, enum grouping grouping, struct line *lines)
{
	bool *alone = cli_must(calloc(table->count, sizeof(bool)));

	alone[0] = true;
	size_t count = make_lines(table, alone, grouping, lines);

	for (size_t i = 0; i < count; i++)
		if (has_outlier(&lines[i]))
			alone[lines[i].largest - (const struct process_row *)table->rows] = true;
	count = make_lines(table, alone, grouping, lines);
	free(alone);
	return count;
}

static int more_notable_first(const void *left, const void *right)
{
	const struct process_row *a = left, *b = right;

	if ((a->trend == TREND_GROWING) != (b->trend == TREND_GROWING))
		return (a->trend == TREND_GROWING) ? -1 : 1;
	return ORDER(MAX(b->high_bytes, b->pss_bytes), MAX(a->high_bytes, a->pss_bytes));
}

static void write_figure(struct writer *out, int64_t bytes, int columns)
{
	writer_format(out, "%*s", columns, bytes == FIGURE_NULL ? "-" : human_bytes(bytes).text);
}

static void write_line(struct writer *out, const struct line *line)
{
	const struct process_row *row = &line->row;
	bool grows = (row->trend == TREND_GROWING) && row->state == PROCESS_RUNNING;

	if (line->count > 1)
		writer_format(out, "%*ld x ", PID_COLUMNS - 2, line->count);
	else
		writer_format(out, "%*ld ", PID_COLUMNS, row->pid);
	escape_column(out, or_unknown(row->command), COMMAND_COLUMNS);
	writer_text(out, " ");
	escape_column(out, grows ? "growing" : state_words[row->state], STATE_COLUMNS);
	write_figure(out, row->current_bytes, FIGURE_COLUMNS - 1);
	write_figure(out, row->inherited_bytes, FIGURE_COLUMNS);
	write_figure(out, row->high_bytes, FIGURE_COLUMNS);
	write_figure(out, row->rss_bytes, FIGURE_COLUMNS);
	write_figure(out, row->pss_bytes, FIGURE_COLUMNS);
	writer_text(out, "\n");
}

bool process_lines_write(struct writer *out, const struct snapshot *merged, size_t most_lines,
			 struct text_style style)
{
	const struct table *table = &merged->tables[TABLE_PROCESSES];
	struct line *lines = cli_must(calloc(table->count, sizeof(*lines)));
	size_t count = group(table, style.all_rows ? GROUP_NONE : GROUP_EXITED, lines);
	bool has_group = false;

	for (enum grouping grouping = GROUP_SIBLINGS;
	     !style.all_rows && count > most_lines && grouping <= GROUP_PROGRAM; grouping++)
		count = group(table, grouping, lines);
	if (!style.all_rows && count > most_lines) {
		qsort(lines + 1, count - 1, sizeof(*lines), more_notable_first);
		count = most_lines;
	}
	paragraph_colour(out, style.colour ? "1" : NULL);
	writer_format(out, "%*s %-*s %-*s%*s%*s%*s%*s%*s", PID_COLUMNS, "PID", COMMAND_COLUMNS,
		      "COMMAND", STATE_COLUMNS, "STATE", FIGURE_COLUMNS - 1, "LIVE", FIGURE_COLUMNS,
		      "INHERITED", FIGURE_COLUMNS, "PEAK", FIGURE_COLUMNS, "RSS", FIGURE_COLUMNS,
		      "PSS");
	paragraph_colour(out, style.colour ? "" : NULL);
	writer_text(out, "\n");
	int64_t left = (int64_t)table->count;

	for (size_t i = 0; i < count; i++) {
		write_line(out, &lines[i]);
		has_group |= lines[i].count > 1;
		left -= lines[i].count;
	}
	if (left)
		writer_format(out, "%*sand %ld more\n", PID_COLUMNS + 1, "", left);
	if (has_group)
		writer_format(
			out,
			"%*s(N x: the sum of LIVE and PSS if running; otherwise the largest)\n",
			PID_COLUMNS + 1, "");
	free(lines);
	return count == table->count;
}
