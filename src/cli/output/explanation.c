#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/escape.h"
#include "cli/common/cli.h"
#include "cli/explain/mappings.h"
#include "cli/explain/output.h"
#include "report/paragraph.h"
#include "report/tables.h"
#include "report/user_frame.h"

/* A 24-line terminal, less the prompt. */
enum { SCREEN_LINES = 23, CHART_COLUMNS = 30, FUNCTION_COLUMNS = 44, FRAME_INDENT = 6 };

/* How much is shown of the answer, and of each further finding. */
struct detail {
	size_t holders, first_frames, frames, further_holders;
};

/* The first that fits the screen is used. */
static const struct detail details[] = {
	{ 3, 6, 3, 2 }, { 3, 5, 2, 2 }, { 3, 4, 2, 1 }, { 3, 3, 1, 1 },
	{ 2, 3, 1, 1 }, { 1, 3, 1, 1 }, { 1, 3, 1, 0 },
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
static void write_chart(struct writer *out, const struct explanation *explanation)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	const struct finding *answer = explanation->findings;
	bool is_mapped = !strcmp(answer->kind, "mapping_growth") ||
			 (answer->holder_count && answer->holders->mapping);
	struct series series = is_mapped ? mappings_series(explanation) : explanation->global;
	int64_t from_ns = explanation->start_ns, end_ns = explanation->end_ns;

	if (answer->since_ns > end_ns - (end_ns - from_ns) / 8 && answer->since_ns < end_ns &&
	    (is_mapped || !strcmp(answer->kind, "growth")))
		from_ns = end_ns - 3 * (end_ns - answer->since_ns);
	int64_t step_ns = (end_ns - from_ns) / CHART_COLUMNS;
	int64_t top = series_highest_between(series, from_ns, end_ns);

	if (step_ns <= 0 || top <= 0)
		return;
	writer_format(out, "  %s ", explanation_clock(explanation, from_ns).text);
	for (int i = 0; i < CHART_COLUMNS; i++) {
		int64_t at_ns = from_ns + i * step_ns;
		double high = (double)series_highest_between(series, at_ns, at_ns + step_ns);

		writer_text(out, bars[lround(high / (double)top * 7)]);
	}
	writer_format(out, " %s, %s 0 to %s\n", explanation_clock(explanation, end_ns).text,
		      is_mapped ? "mapped" : "heap", human_bytes(top).text);
}

static const char *base_name(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* What calls main, or a thread's start routine, is the same in every program. */
static bool is_startup(const struct stack_frame_row *frame)
{
	return (frame->module && strstr(frame->module, "/libc.so")) ||
	       (frame->function && !strcmp(frame->function, "_start"));
}

static bool is_users(const struct stack_frame_row *frame)
{
	return user_frame(frame->function, frame->module, frame->file);
}

/* The callers in a standard library would push the program's own off the screen. */
static struct frames telling_frames(struct arena *arena, struct frames all, size_t most)
{
	struct stack_frame_row *rows = cli_must(arena_array(arena, most, sizeof(*rows)));
	size_t count = 0;

	while (all.count > 1 && is_startup(&all.rows[all.count - 1]))
		all.count--;
	for (size_t i = 0; i < all.count && count < most; i++)
		if (is_users(&all.rows[i]) || !is_users(&all.rows[0]))
			rows[count++] = all.rows[i];
	return (struct frames){ rows, count };
}

static void write_frames(struct writer *out, struct frames all, size_t most)
{
	struct frames frames = telling_frames(out->arena, all, most);
	int columns = 0;

	for (size_t i = 0; i < frames.count; i++)
		if (frames.rows[i].function)
			columns = (int)fmax(columns, escape_width(frames.rows[i].function));
	columns = (int)fmax(fmin(columns, FUNCTION_COLUMNS), 1);
	for (size_t i = 0; i < frames.count; i++) {
		const struct stack_frame_row *frame = &frames.rows[i];
		const char *place = frame->file ? frame->file : frame->module ? frame->module : "";

		writer_repeat(out, ' ', FRAME_INDENT);
		int used =
			paragraph_write_end(out, frame->function ? frame->function : "?", columns);

		writer_repeat(out, ' ', columns - used + 2);
		paragraph_write_end(out, base_name(place),
				    SCREEN_COLUMNS - FRAME_INDENT - columns - 12);
		if (frame->file && frame->line > 0)
			writer_format(out, ":%ld", frame->line);
		else if (!frame->file && frame->offset != FIGURE_NULL)
			writer_format(out, "+0x%lx", frame->offset);
		writer_text(out, "\n");
	}
}

static int64_t two_digits(int64_t estimate)
{
	int64_t unit = 1;

	while (estimate / unit >= 100)
		unit *= 10;
	return (estimate + unit / 2) / unit * unit;
}

static void write_blocks(struct writer *line, const struct stack_row *stack)
{
	bool is_estimate = stack->current_bytes_error > 0 && stack->current_bytes > 0;
	int64_t count = is_estimate ? two_digits(stack->current_count) : stack->current_count;

	if (is_estimate)
		writer_format(line, " (±%ld%%)",
			      lround(fmax(100.0 * (double)stack->current_bytes_error /
						  (double)stack->current_bytes,
					  1)));
	writer_format(line, " in %s%s block%s", is_estimate ? "~" : "", human_count(count).text,
		      count == 1 ? "" : "s");
}

static void write_mapped(struct writer *line, const struct mapping_row *mapping)
{
	writer_format(line, " in %s %s mapping%s", human_count(mapping->count).text,
		      mapping->kind ? mapping->kind : "unknown", mapping->count == 1 ? "" : "s");
	if (mapping->resident_bytes != FIGURE_NULL)
		writer_format(line, ", %s resident", human_bytes(mapping->resident_bytes).text);
}

static void write_holder(struct writer *out, const struct explanation *explanation,
			 const struct holder *holder, size_t frames)
{
	const struct call_stack *stack = holder_call_stack(holder);
	struct writer line = writer_growing(out->arena);
	struct trend trend = holder->trend;

	writer_text(&line, human_bytes(holder->bytes).text);
	if (holder->measure != HELD_AT_END)
		writer_text(&line, holder->measure == HELD_AT_PEAK ? " at the peak" : " inherited");
	else if (holder->stack)
		write_blocks(&line, holder->stack);
	else if (holder->mapping)
		write_mapped(&line, holder->mapping);
	if (trend.kind == TREND_GROWING)
		writer_format(&line, ", growing by %s",
			      rate_phrase(explanation, trend,
					  explanation->findings->since_ns > 0 ?
						  explanation->findings->since_ns :
						  trend.since_ns)
				      .text);
	else if (trend.kind == TREND_STEADY)
		writer_format(&line, ", steady since %s",
			      explanation_clock(explanation, trend.since_ns).text);
	if (stack && !stack->id)
		writer_text(&line, ", in stacks too small to keep apart");
	else if (stack && stack->pool)
		writer_format(&line, ", pool %s", stack->pool);
	else if (holder->name)
		writer_format(&line, ", %s %s", scope_words[holder->scope], holder->name);
	write_wrapped(out, 2, line.text);
	write_frames(out, holder_frames(explanation->snapshot, holder), frames);
}

static void write_finding(struct writer *out, const struct explanation *explanation, size_t index,
			  const struct detail *detail)
{
	const struct finding *finding = &explanation->findings[index];
	size_t most = index ? detail->further_holders : detail->holders;
	const char *bold = !index && cli_use_colour(stdout) ? "1" : NULL;

	if (!most && !strcmp(finding->kind, "other_holders"))
		return;
	writer_text(out, "\n");
	paragraph_colour(out, bold);
	write_wrapped(out, 0, finding->text.text);
	paragraph_colour(out, bold ? "" : NULL);
	if (!index && isatty(STDOUT_FILENO))
		write_chart(out, explanation);
	if (finding->holders_title && finding->holder_count)
		writer_format(out, "\n%s\n", finding->holders_title);
	for (size_t i = 0; i < finding->holder_count && i < most; i++)
		write_holder(out, explanation, &finding->holders[i],
			     index || i ? detail->frames : detail->first_frames);
}

static void write_all(struct writer *out, const struct explanation *explanation,
		      const struct detail *detail)
{
	struct writer line = writer_growing(out->arena);

	write_wrapped(out, 0, explanation->opening.text);
	for (size_t i = 0; i < explanation->snapshot->warning_count; i++)
		paragraph_write(out, cli_use_colour(stdout) ? "1;33" : NULL, "warning", "%s",
				explanation->snapshot->warnings[i]);
	for (size_t i = 0; i < explanation->finding_count; i++)
		write_finding(out, explanation, i, detail);
	writer_format(&line, "Next: %s", explanation->findings->next_step.text);
	writer_text(out, "\n");
	write_wrapped(out, 0, line.text);
	if (explanation->findings->next_command.length) {
		writer_text(out, "  ");
		escape_terminal(out, explanation->findings->next_command.text);
		writer_text(out, "\n");
	}
}

void explanation_print_text(const struct explanation *explanation, const struct service *service)
{
	struct arena *arena = &explanation->snapshot->arena;
	struct writer out;
	size_t lines = SIZE_MAX;

	for (size_t i = 0; i < ARRAY_LENGTH(details) && lines > SCREEN_LINES; i++) {
		out = writer_growing(arena);
		if (service) {
			write_wrapped(&out, 0, service->text.text);
			writer_text(&out, "\n");
		}
		write_all(&out, explanation, &details[i]);
		lines = 0;
		for (const char *at = out.text; *at; at++)
			lines += *at == '\n';
	}
	fputs(cli_must(arena->failed ? NULL : out.text), stdout);
}
