#include "cli/output/process_lines.h"

#include <string.h>
#include <sys/param.h>

#include "base/human.h"
#include "base/text_table.h"
#include "base/texts.h"
#include "cli/common/array.h"
#include "report/tables.h"

enum { OUTLIER_FACTOR = 2, OUTLIER_BYTES = 1 << 20 };

/* Each level puts more processes on one line than the level before. */
enum grouping { GROUP_NONE, GROUP_EXITED, GROUP_SIBLINGS, GROUP_PROGRAM };

struct line {
	struct process_row row;
	const struct process_row *largest;
	int64_t count;
	int64_t all_live_bytes;
};

static const char *name_of(const struct process_row *row)
{
	return row->title ? row->title : or_unknown(row->command);
}

static bool are_alike(const struct process_row *a, const struct process_row *b,
		      enum grouping grouping)
{
	/* Each reload leaves old workers behind, which are of little interest. */
	if (grouping == GROUP_EXITED &&
	    (a->state != PROCESS_EXITED || a->in_total == 1 || b->in_total == 1))
		return false;
	return (grouping == GROUP_PROGRAM || a->parent_pid == b->parent_pid) &&
	       (a->trend == TREND_GROWING) == (b->trend == TREND_GROWING) &&
	       (grouping == GROUP_PROGRAM || !strcmp(name_of(a), name_of(b))) &&
	       a->state == b->state && !strcmp(or_unknown(a->command), or_unknown(b->command));
}

static void add_to_line(struct line *line, const struct process_row *row)
{
	struct process_row *sum = &line->row;

	if (row->current_bytes > line->largest->current_bytes)
		line->largest = row;
	line->count++;
	if (strcmp(name_of(sum), name_of(row)) != 0)
		sum->title = NULL;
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

static void add_line(struct text_table *table, const struct line *line, bool is_light)
{
	const struct process_row *row = &line->row;
	const int64_t figures[] = { row->current_bytes, row->inherited_bytes, row->high_bytes,
				    row->rss_bytes, row->pss_bytes };
	bool grew = row->trend == TREND_GROWING;

	text_table_format(table, line->count > 1 ? "%ld x" : "%ld",
			  line->count > 1 ? line->count : row->pid);
	text_table_add(table, name_of(row));
	text_table_add(table,
		       grew && row->state == PROCESS_RUNNING ? "growing" : state_words[row->state]);
	for (size_t i = 0; i < ARRAY_LENGTH(figures); i++)
		if (figures[i] == FIGURE_NULL)
			text_table_add(table, "-");
		else
			text_table_format(table, "%s%s", is_light && i < 3 ? "~" : "",
					  human_bytes(figures[i]).text);
}

/* A copy of the rows, in which those grow that the verdict names. */
static struct table judged_rows(const struct snapshot *merged, const struct tree_verdict *verdict,
				struct arena *arena)
{
	const struct table *table = &merged->tables[TABLE_PROCESSES];
	struct process_row *rows = cli_must(arena_array(arena, table->count, sizeof(*rows)));

	memcpy(rows, table->rows, table->count * sizeof(*rows));
	for (size_t i = 0; verdict && i < table->count; i++)
		rows[i].trend = TREND_NONE;
	for (size_t i = 0; verdict && i < verdict->grower_count; i++)
		rows[verdict->growers[i] - verdict->tree->members].trend = TREND_GROWING;
	return (struct table){ rows, table->count };
}

size_t process_lines_write(struct writer *out, const struct snapshot *merged,
			   const struct tree_verdict *verdict, size_t most_lines,
			   struct text_style style)
{
	struct text_column columns[] = {
		{ .title = "PID" },
		{ .title = "COMMAND", .fit = FIT_NAME },
		{ .title = "STATE", .fit = FIT_WHOLE },
		{ .title = "LIVE" },
		{ .title = "INHERITED" },
		{ .title = "PEAK" },
		{ .title = "RSS" },
		{ .title = "PSS" },
	};
	struct text_table text = { .arena = out->arena,
				   .columns = columns,
				   .column_count = ARRAY_LENGTH(columns),
				   .line_width = SCREEN_COLUMNS,
				   .fills = true,
				   .wraps = style.all_rows,
				   .colour = style.colour };
	struct table table = judged_rows(merged, verdict, out->arena);
	struct line *lines = cli_must(calloc(table.count, sizeof(*lines)));
	size_t count = group(&table, style.all_rows ? GROUP_NONE : GROUP_EXITED, lines), alone = 0;

	for (enum grouping grouping = GROUP_SIBLINGS;
	     !style.all_rows && count > most_lines && grouping <= GROUP_PROGRAM; grouping++)
		count = group(&table, grouping, lines);
	if (!style.all_rows && count > most_lines) {
		qsort(lines + 1, count - 1, sizeof(*lines), more_notable_first);
		count = most_lines;
	}
	for (size_t i = 0; i < count; i++) {
		add_line(&text, &lines[i], snapshot_is_light(merged));
		alone += lines[i].count == 1;
	}
	text_table_write(out, &text);
	if (alone < count)
		writer_text(out,
			    "  (N x: the sum of LIVE and PSS if running; otherwise the largest)\n");
	free(lines);
	return table.count - alone;
}
