#include "cli/output/explanation.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/escape.h"
#include "cli/common/cli.h"
#include "report/stack_text.h"
#include "report/text.h"

enum { CHART_COLUMNS = 30, FRAME_INDENT = 6 };

/* How much is shown of the answer, and of each further finding. */
struct detail {
	size_t rows, first_frames, frames, further_rows;
};

/*
 * The first that fits the screen is used. Another line that grows says more than another frame.
 * A row with no frames takes one line.
 */
static const struct detail details[] = {
	{ 8, 6, 3, 2 }, { 8, 5, 2, 2 }, { 8, 4, 2, 1 }, { 8, 3, 1, 1 }, { 8, 3, 0, 1 },
	{ 8, 2, 0, 0 }, { 6, 1, 0, 0 }, { 4, 1, 0, 0 }, { 2, 1, 0, 0 }, { 1, 1, 0, 0 },
};

/* Breaks at spaces, but not between a number and its unit, or before the name of a pool. */
static void write_wrapped(struct writer *out, int indent, const char *text)
{
	int column = 0;

	while (*text) {
		const char *end = strchrnul(text, ' ');

		if (*end && end > text &&
		    ((end[-1] >= '0' && end[-1] <= '9') ||
		     !strncmp(text, "pool ", strlen("pool "))))
			end = strchrnul(end + 1, ' ');
		char *word = cli_must(arena_array(out->arena, (size_t)(end - text) + 1, 1));
		int width = escape_width(memcpy(word, text, (size_t)(end - text)));

		if (column && column + 1 + width > SCREEN_COLUMNS) {
			writer_text(out, "\n");
			column = 0;
		}
		writer_repeat(out, ' ', column ? 1 : indent);
		escape_terminal(out, word);
		column += (column ? 1 : indent) + width;
		text = end + !!*end;
	}
	writer_text(out, "\n");
}

/* Hours of growth after months of rest would be one column, so the chart may show only the end. */
static void write_chart(struct writer *out, const struct verdict *verdict)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	const struct finding *answer = verdict->findings;
	int64_t from_ns = verdict->start_ns, end_ns = verdict->end_ns,
		since_ns = answer->trend.since_ns;

	if (answer->trend.kind == TREND_GROWING && since_ns > end_ns - (end_ns - from_ns) / 8 &&
	    since_ns < end_ns)
		from_ns = end_ns - 3 * (end_ns - since_ns);
	int64_t step_ns = (end_ns - from_ns) / CHART_COLUMNS;
	int64_t top = series_highest_between(answer->series, from_ns, end_ns);

	if (step_ns <= 0 || top <= 0)
		return;
	enum series_scope scope = answer->series.epochs->scope;

	writer_format(out, "  %s ", verdict_clock(verdict, from_ns).text);
	for (int i = 0; i < CHART_COLUMNS; i++) {
		int64_t at_ns = from_ns + i * step_ns;
		double high =
			(double)series_highest_between(answer->series, at_ns, at_ns + step_ns);

		writer_text(out, bars[lround(high / (double)top * 7)]);
	}
	writer_format(out, " %s, %s 0 to %s\n", verdict_clock(verdict, end_ns).text,
		      scope == SERIES_RESIDENT ? "RSS" :
		      scope == SERIES_MAPPED   ? "mapped" :
						 "heap",
		      human_bytes(top).text);
}

static void write_row(struct writer *out, const struct verdict *verdict,
		      const struct finding_row *row, size_t frames)
{
	struct writer brief = writer_growing(out->arena);

	if (row->stacks && !frames) {
		writer_format(&brief, "%s%s%s%s: %s%s", row->bytes_error > 0 ? "~" : "",
			      human_bytes(row->bytes).text, *row->rate.text ? ", +" : "",
			      row->rate.text, row->name, row->fate_text);
		write_wrapped(out, 2, brief.text);
		return;
	}
	write_wrapped(out, 2, row->text);
	if (!row->stacks)
		return;
	struct shown_frames shown = stack_shown(verdict->snapshot, row->stacks[0], frames);
	size_t first = frames > 1 ? 0 : shown.charged;

	stack_text_write_frames(out, shown.list + first, shown.count - first, FRAME_INDENT);
}

static void write_finding(struct writer *out, const struct verdict *verdict, size_t index,
			  const struct detail *detail)
{
	const struct finding *finding = &verdict->findings[index];
	size_t most = index ? detail->further_rows : detail->rows;
	const char *bold = !index && cli_use_colour(stdout) ? "1" : NULL;

	if (!most && finding->kind == FINDING_OTHER_HOLDERS)
		return;
	if (!finding_is_rising(finding))
		most = MIN(most, 3);
	else if (!most)
		most = 1;
	writer_text(out, "\n");
	paragraph_colour(out, bold);
	write_wrapped(out, 0, finding->text.text);
	paragraph_colour(out, bold ? "" : NULL);
	if (!index && isatty(STDOUT_FILENO))
		write_chart(out, verdict);
	if (!index && !finding_is_problem(finding) && finding->row_count)
		writer_text(out, "\nThe largest parts of the heap:\n");
	for (size_t i = 0; i < finding->row_count && i < most; i++)
		write_row(out, verdict, &finding->rows[i],
			  index || i ? detail->frames : detail->first_frames);
}

static void write_all(struct writer *out, const struct verdict *verdict,
		      const struct detail *detail)
{
	const struct finding *answer = verdict->findings;
	struct writer findings = writer_growing(out->arena), next = writer_growing(out->arena);

	/* The warnings come before the findings, but naming their frames may add some. */
	for (size_t i = 0; i < verdict->finding_count; i++)
		write_finding(&findings, verdict, i, detail);
	if (verdict->tree) {
		write_wrapped(out, 0, verdict->tree->text.text);
		writer_text(out, "\n");
	}
	write_wrapped(out, 0, verdict->text.text);
	text_write_warnings(out, verdict->snapshot,
			    (struct text_style){ .colour = cli_use_colour(stdout) });
	writer_format(out, "%s\n", findings.text);
	writer_format(&next, "Next: %s", answer->next_step.text);
	write_wrapped(out, 0, next.text);
	if (answer->next_command.length) {
		writer_text(out, "  ");
		escape_terminal(out, answer->next_command.text);
		writer_text(out, "\n");
	}
}

void explanation_print(const struct verdict *verdict)
{
	struct arena *arena = &verdict->snapshot->arena;
	struct writer out;

	for (size_t i = 0; i < ARRAY_LENGTH(details); i++) {
		out = writer_growing(arena);
		write_all(&out, verdict, &details[i]);
		if (text_lines_left(out.text) >= 0)
			break;
	}
	fputs(cli_must(arena->failed ? NULL : out.text), stdout);
}

/* One insertion into a container often allocates on several lines of one function. */
static bool repeats_function(const struct finding *finding, const struct finding_row *row)
{
	for (const struct finding_row *earlier = finding->rows; earlier < row; earlier++)
		if (earlier->stacks &&
		    !strcmp(earlier->stacks[0]->function, row->stacks[0]->function))
			return true;
	return false;
}

static void write_further_rows(struct writer *out, const struct finding *finding,
			       struct text_style style)
{
	enum { MOST_FURTHER_ROWS = 3 };
	size_t shown = 0;

	for (const struct finding_row *row = finding->rows + 1;
	     row < finding->rows + finding->row_count; row++)
		if (row->stacks && *row->rate.text &&
		    (style.all_rows ||
		     (!repeats_function(finding, row) && shown++ < MOST_FURTHER_ROWS)))
			paragraph_write(out, NULL, "", "%s by %s", row->name, row->rate.text);
}

void explanation_write_headlines(struct writer *out, const struct verdict *verdict,
				 struct text_style style)
{
	const char *colour = style.colour ? "1;33" : NULL;
	const struct finding *finding = verdict->findings;

	if (verdict->tree) {
		if (verdict->tree->headline.length)
			paragraph_write(out, colour, verdict->tree->label, "%s",
					verdict->tree->headline.text);
		return;
	}
	for (; finding < verdict->findings + verdict->finding_count; finding++) {
		if (!finding_is_problem(finding))
			continue;
		paragraph_write(out, colour, finding_label(verdict, finding), "%s",
				finding->headline.text);
		if (finding == verdict->findings || style.all_rows)
			write_further_rows(out, finding, style);
	}
}
