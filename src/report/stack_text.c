#include "report/stack_text.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "report/tables.h"
#include "report/user_frame.h"

enum { INDENT = 2, BYTES_COLUMNS = 11, ERROR_COLUMNS = 6 };
enum { LEAST_POOL_COLUMNS = 14, LEAST_FUNCTION_COLUMNS = 16, LEAST_CALLER_COLUMNS = 16 };

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const struct stack_frame_row *stack_text_frames(const struct snapshot *snapshot, int64_t stack_id,
						size_t *count)
{
	const struct stack_frame_row *rows = snapshot->tables[TABLE_STACK_FRAMES].rows;
	size_t first = 0, all = snapshot->tables[TABLE_STACK_FRAMES].count;

	for (size_t end = all; first < end;) {
		size_t middle = first + (end - first) / 2;

		if (rows[middle].stack_id < stack_id)
			first = middle + 1;
		else
			end = middle;
	}
	for (*count = 0; first + *count < all && rows[first + *count].stack_id == stack_id;)
		++*count;
	return *count ? rows + first : NULL;
}

void stack_text_frame_function(struct writer *out, const struct stack_frame_row *frame)
{
	if (frame->function)
		writer_text(out, frame->function);
	else
		writer_format(out, "%s%s0x%lx", frame->module ? base_name(frame->module) : "",
			      frame->module ? "+" : "", frame->offset);
}

void stack_text_function(struct writer *out, const struct snapshot *snapshot,
			 const struct call_stack *stack)
{
	stack_charge(snapshot, stack);
	writer_text(out, stack->function);
}

void stack_text_source(struct writer *out, const char *file, int64_t line)
{
	if (file)
		writer_text(out, base_name(file));
	if (file && line > 0)
		writer_format(out, ":%ld", line);
}

static void write_place(struct writer *out, const char *function, const char *file, int64_t line)
{
	writer_format(out, "%s%s", function, file ? " " : "");
	stack_text_source(out, file, line);
}

void stack_text_frame(struct writer *out, const struct frame *frame)
{
	char address[FRAME_ADDRESS_BYTES];

	write_place(out, frame_function(frame, address), frame->file, frame->line);
}

void stack_text_label(struct writer *out, const struct snapshot *snapshot,
		      const struct call_stack *stack)
{
	stack_charge(snapshot, stack);
	write_place(out, stack->function, stack->file, stack->line);
}

void stack_text_short_label(struct writer *out, const struct snapshot *snapshot,
			    const struct call_stack *stack)
{
	enum { COLUMNS = 60 };
	char name[STACK_LABEL_BYTES];
	struct writer label = writer_fixed(name, sizeof(name));

	stack_text_label(&label, snapshot, stack);
	paragraph_write_end(out, name, COLUMNS);
}

void stack_text_write_frames(struct writer *out, const struct frame *const *frames, size_t count,
			     int indent)
{
	enum { MOST_FUNCTION_COLUMNS = 44 };
	char address[FRAME_ADDRESS_BYTES], text[STACK_LABEL_BYTES];
	int columns = 0;

	for (size_t i = 0; i < count; i++) {
		int width = frames[i]->function ? escape_width(frames[i]->function) : 0;

		columns = width <= MOST_FUNCTION_COLUMNS ? MAX(columns, width) : columns;
	}
	for (size_t i = 0; i < count; i++) {
		const struct frame *frame = frames[i];
		const char *function = frame_function(frame, address);
		struct writer source = writer_fixed(text, sizeof(text));

		stack_text_source(&source, frame->file, frame->line);
		if (!frame->file && frame->function && frame->module)
			writer_text(&source, base_name(frame->module->module));
		writer_repeat(out, ' ', indent);
		escape_terminal(out, function);
		if (source.length)
			writer_repeat(out, ' ', MAX(columns - escape_width(function), 0) + 2);
		escape_terminal(out, text);
		writer_text(out, "\n");
	}
}

void stack_text_pool(struct writer *out, const struct snapshot *snapshot,
		     const struct call_stack *stack)
{
	const struct frame *thread = stack_thread_function(snapshot, stack);

	writer_text(out, stack->pool ? stack->pool : "");
	if (thread)
		writer_format(out, " %s", thread->function);
}

void stack_text_thread_functions(struct writer *out, const struct snapshot *snapshot)
{
	enum { MOST_FUNCTIONS = 6 };
	const struct stack_row *rows = snapshot->tables[TABLE_STACKS].rows;
	const char *functions[MOST_FUNCTIONS];

	/* Each round finds the largest stack whose function is not listed yet. */
	for (size_t count = 0; count < MOST_FUNCTIONS; count++) {
		int64_t most_bytes = 0;

		for (size_t i = 0; i < snapshot->tables[TABLE_STACKS].count; i++) {
			int64_t bytes = MAX(rows[i].current_bytes, rows[i].bytes_at_peak);
			const struct frame *thread =
				bytes > most_bytes ?
					stack_thread_function(snapshot, &rows[i].stack) :
					NULL;

			for (size_t earlier = 0; thread && earlier < count; earlier++)
				if (!strcmp(thread->function, functions[earlier]))
					thread = NULL;
			if (thread) {
				most_bytes = bytes;
				functions[count] = thread->function;
			}
		}
		if (!most_bytes)
			return;
		writer_format(out, "%s%s", count ? ", " : "", functions[count]);
	}
}

static bool is_setting(const struct snapshot *snapshot, const char *value)
{
	const char *setting = table_variable(snapshot, "heapledger_stacks");

	return setting && !strcmp(setting, value);
}

bool stack_text_is_exact(const struct snapshot *snapshot)
{
	return is_setting(snapshot, "all") && !snapshot->tables[TABLE_OBJECTS].count;
}

struct phrase stack_text_error(const struct snapshot *snapshot, int64_t value, int64_t error)
{
	struct phrase phrase = { "-" };

	if (value <= 0 || error < 0)
		return phrase;
	double percent = 100.0 * (double)error / (double)value;

	if (!error && is_setting(snapshot, "all"))
		return (struct phrase){ "exact" };
	if (percent < 1)
		return (struct phrase){ "<1%" };
	if (percent > 999)
		return (struct phrase){ ">999%" };
	writer_print(phrase.text, sizeof(phrase.text), "%d%%", (int)(2 * percent + 1) / 2);
	return phrase;
}

const char *stack_text_absence(const struct snapshot *snapshot)
{
	if (snapshot->tables[TABLE_STACKS].count || snapshot->tables[TABLE_OBJECTS].count)
		return NULL;
	if (snapshot->ledger_version <= 1)
		return "the process ran under an older library, which records none";
	return is_setting(snapshot, "off") ? "HEAPLEDGER_STACKS is off" : NULL;
}

struct row_texts {
	const char *function, *called, *caller; /* the last two may be NULL */
	char address[FRAME_ADDRESS_BYTES];
	char source[STACK_LABEL_BYTES / 2];
	char pool[STACK_LABEL_BYTES / 2]; /* for a mapping, its kind */
	int source_columns;		  /* with the space before it */
};

static const char *caller_of(const struct snapshot *snapshot, const struct call_stack *stack)
{
	struct shown_frames shown = stack_shown(snapshot, stack, 2);

	return shown.charged + 1 < shown.count ? shown.list[shown.charged + 1]->function : NULL;
}

/* Naming one caller would mislead, unless most of the line's memory comes through it. */
static const char *main_caller_of(const struct snapshot *snapshot, const struct ranked_line *line)
{
	enum { MOST_STACKS = 32 };
	const char *caller = caller_of(snapshot, line->stack);
	int64_t value = 0;

	for (size_t i = 0; caller && i < line->share_count && i < MOST_STACKS; i++) {
		const char *other = caller_of(snapshot, line->shares[i]->stack);

		value += other && !strcmp(other, caller) ? line->shares[i]->value : 0;
		if (value >= line->value - line->value / 4)
			return caller;
	}
	return NULL;
}

static void describe(struct row_texts *texts, const struct snapshot *snapshot,
		     const struct ranked_line *line)
{
	const struct call_stack *stack = line->stack;
	struct shown_frames shown = stack_shown(snapshot, stack, 1);
	struct writer out = writer_fixed(texts->source, sizeof(texts->source));
	const struct frame *called = shown.charged ? shown.list[shown.charged - 1] : NULL;

	texts->function = stack->function;
	texts->called = called ? frame_function(called, texts->address) : NULL;
	/* The containers of C++ and Rust say less than the caller does, and have long names. */
	if (called && called->role == ROLE_LIBRARY && strstr(texts->called, "::"))
		texts->called = NULL;
	texts->caller = main_caller_of(snapshot, line);
	stack_text_source(&out, stack->file, stack->line);
	texts->source_columns = out.length ? 1 + escape_width(texts->source) : 0;
	out = writer_fixed(texts->pool, sizeof(texts->pool));
	if (stack_table(snapshot, stack) == TABLE_MAPPINGS)
		writer_text(&out, ((const struct mapping_row *)stack)->kind);
	else if (line->pool)
		stack_text_pool(&out, snapshot, stack);
	else
		writer_text(&out, stack->pool ? "(several)" : "");
}

/* Returns the columns that it took, which are none if there is too little room. */
static int write_if_room(struct writer *out, const char *before, const char *name,
			 const char *after, int columns)
{
	int marks = (int)(strlen(before) + strlen(after));

	if (!name || columns - marks < MIN(escape_width(name), LEAST_CALLER_COLUMNS))
		return 0;
	writer_text(out, before);
	marks += paragraph_write_end(out, name, columns - marks);
	writer_text(out, after);
	return marks;
}

/* The function is cut before the file and line are. The rest gets what room is left. */
static void write_label(struct writer *out, const struct row_texts *texts, int columns)
{
	int for_function = MAX(columns - texts->source_columns, LEAST_FUNCTION_COLUMNS);

	columns -= paragraph_write_end(out, texts->function, for_function);
	if (texts->source_columns) {
		writer_text(out, " ");
		columns -= 1 + paragraph_write_end(out, texts->source, columns - 1);
	}
	columns -= write_if_room(out, " (", texts->called, ")", columns);
	columns -= write_if_room(out, " < ", texts->caller, "", columns);
	writer_repeat(out, ' ', columns);
}

void stack_text_write_line(struct writer *out, const struct snapshot *snapshot,
			   const struct ranked_line *line, int columns)
{
	struct row_texts texts;

	describe(&texts, snapshot, line);
	write_label(out, &texts, columns);
}

struct columns {
	int label, pool;
};

static struct columns lay_out(const struct snapshot *snapshot, enum stack_figure figure,
			      const struct ranked_line *lines, size_t count)
{
	const int room = SCREEN_COLUMNS - INDENT - 2 - BYTES_COLUMNS -
			 (figure >= MAPPED_BYTES ? BYTES_COLUMNS : ERROR_COLUMNS);
	struct columns wanted = { .label = 2 * LEAST_FUNCTION_COLUMNS, .pool = strlen("POOL") };
	struct row_texts texts;

	for (size_t i = 0; i < count; i++) {
		describe(&texts, snapshot, &lines[i]);
		wanted.label =
			MAX(wanted.label, escape_width(texts.function) + texts.source_columns);
		wanted.pool = MAX(wanted.pool, escape_width(texts.pool));
	}
	int pool = MIN(wanted.pool, MAX(room - wanted.label, LEAST_POOL_COLUMNS));

	return (struct columns){ room - pool, pool };
}

static void write_figures(struct writer *out, const struct snapshot *snapshot,
			  enum stack_figure figure, const struct ranked_line *line)
{
	struct phrase bytes = human_bytes(MIN(line->value, line_ranking_limit(snapshot, figure)));

	if (figure >= MAPPED_BYTES)
		writer_format(
			out, "%*s%*s\n", BYTES_COLUMNS,
			human_bytes(line_sum(snapshot, line, MAPPED_BYTES).value).text,
			BYTES_COLUMNS,
			((const struct mapping_row *)line->stack)->resident_bytes == FIGURE_NULL ?
				"unknown" :
				human_bytes(line_sum(snapshot, line, RESIDENT_BYTES).value).text);
	else if (figure == LIVE_BYTES)
		writer_format(out, "%*s%*s\n", BYTES_COLUMNS, bytes.text, ERROR_COLUMNS,
			      stack_text_error(snapshot, line->value, line->error).text);
	else
		writer_format(out, "%*s%s\n", BYTES_COLUMNS - (int)strlen(bytes.text),
			      stack_text_is_exact(snapshot) ? "" : "~", bytes.text);
}

/* If most of the memory has no sample, the largest stack is not the largest holder. */
static const char *heading_of(const struct snapshot *snapshot, enum stack_figure figure)
{
	const struct summary_row *total = snapshot_global(snapshot);
	double sampled = 0;

	if (figure >= MAPPED_BYTES)
		return "MAPPING (who called mmap)";
	if (figure == INHERITED_BYTES)
		return "STACK (from before the fork)";
	for (size_t i = 0; i < stack_count(snapshot); i++)
		sampled += (double)stack_share_of(snapshot, stack_at(snapshot, i), figure).value;
	if (2 * sampled < (double)(figure == LIVE_BYTES ? total->current_bytes : total->high_bytes))
		return "STACK (most bytes have no sample)";
	return figure == LIVE_BYTES ? "STACK (function < caller)" : "STACK (who held the peak)";
}

void stack_text_write_table(struct writer *out, const struct snapshot *snapshot,
			    enum stack_figure figure, const struct ranked_line *lines, size_t count,
			    struct text_style style)
{
	static const char *const titles[STACK_FIGURES] = {
		[LIVE_BYTES] = "       LIVE ERROR",
		[PEAK_BYTES] = "    AT PEAK",
		[INHERITED_BYTES] = "  INHERITED",
		[MAPPED_BYTES] = "     MAPPED   RESIDENT",
	};
	struct columns columns = lay_out(snapshot, figure, lines, count);
	struct row_texts texts;

	paragraph_colour(out, style.colour ? "1" : NULL);
	writer_format(out, "%-*s  %-*s%s", INDENT + columns.label, heading_of(snapshot, figure),
		      columns.pool, figure == MAPPED_BYTES ? "KIND" : "POOL", titles[figure]);
	paragraph_colour(out, style.colour ? "" : NULL);
	writer_text(out, "\n");
	for (size_t i = 0; i < count; i++) {
		describe(&texts, snapshot, &lines[i]);
		int width = escape_width(texts.function) + texts.source_columns;
		bool has_own_line = style.all_rows && width > columns.label;

		writer_repeat(out, ' ', INDENT);
		write_label(out, &texts, has_own_line ? width : columns.label);
		if (has_own_line)
			writer_format(out, "\n%*s", INDENT + columns.label, "");
		writer_text(out, "  ");
		escape_column(out, texts.pool, columns.pool);
		write_figures(out, snapshot, figure, &lines[i]);
	}
}
