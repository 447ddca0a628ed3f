#include "report/stack_text.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/text_table.h"
#include "base/texts.h"
#include "report/tables.h"
#include "report/user_frame.h"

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

	writer_text(out, or_blank(stack->pool));
	if (thread)
		writer_format(out, " %s", thread->function);
}

void stack_text_thread_functions(struct writer *out, const struct snapshot *snapshot)
{
	enum { MOST_FUNCTIONS = 6 };
	const char *functions[MOST_FUNCTIONS];

	/* Each round finds the largest stack whose function is not listed yet. */
	for (size_t count = 0; count < MOST_FUNCTIONS; count++) {
		int64_t most_bytes = 0;

		table_each(const struct stack_row, row, snapshot, TABLE_STACKS) {
			int64_t bytes = MAX(row->current_bytes, row->bytes_at_peak);
			const struct frame *thread =
				bytes > most_bytes ? stack_thread_function(snapshot, &row->stack) :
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
	return is_same_text(table_variable(snapshot, "heapledger_stacks"), value);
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

/* Adds a name if its end, at least, fits in what is left of `columns`. */
static void add_if_room(struct writer *out, const char *before, const char *name, const char *after,
			int columns)
{
	enum { LEAST_COLUMNS = 16 };
	int room = columns - escape_width(out->text) - (int)(strlen(before) + strlen(after));

	if (!name || room < MIN(escape_width(name), LEAST_COLUMNS))
		return;
	writer_text(out, before);
	text_fit(out, name, FIT_CODE, MIN(escape_width(name), room));
	writer_text(out, after);
}

/* "function file:line (what it called) < caller", with the last two as far as there is room. */
static const char *label_of(const struct snapshot *snapshot, const struct ranked_line *line,
			    int columns, struct arena *arena)
{
	struct writer out = writer_growing(arena);
	char address[FRAME_ADDRESS_BYTES];

	stack_text_label(&out, snapshot, line->stack);
	if (!columns)
		return out.text;
	struct shown_frames shown = stack_shown(snapshot, line->stack, 1);
	const struct frame *called = shown.charged ? shown.list[shown.charged - 1] : NULL;

	/* The containers of C++ and Rust say less than the caller does, and have long names. */
	if (called && !(called->role == ROLE_LIBRARY && strstr(called->function, "::")))
		add_if_room(&out, " (", frame_function(called, address), ")", columns);
	add_if_room(&out, " < ", main_caller_of(snapshot, line), "", columns);
	return out.text;
}

static void add_heap_cells(struct text_table *table, const struct snapshot *snapshot,
			   enum stack_figure figure, const struct ranked_line *line)
{
	struct writer pool = writer_growing(table->arena);

	stack_text_pool(&pool, snapshot, line->stack);
	text_table_add(table, line->pool || !pool.length ? pool.text : "(several)");
	text_table_format(table, "%s%s",
			  figure == LIVE_BYTES || stack_text_is_exact(snapshot) ? "" : "~",
			  human_bytes(MIN(line->value, line_ranking_limit(snapshot, figure))).text);
	text_table_add(table, stack_text_error(snapshot, line->value, line->error).text);
}

static void add_mapping_cells(struct text_table *table, const struct snapshot *snapshot,
			      const struct ranked_line *line)
{
	const struct mapping_row *largest = (const void *)line->stack;

	text_table_add(table, largest->kind);
	text_table_add(table, human_bytes(line_sum(snapshot, line, MAPPED_BYTES).value).text);
	text_table_add(table,
		       largest->resident_bytes == FIGURE_NULL ?
			       "unknown" :
			       human_bytes(line_sum(snapshot, line, RESIDENT_BYTES).value).text);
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
	enum { LEAST_POOL_COLUMNS = 14, NAME_COLUMNS = 59 };
	static const char *const titles[STACK_FIGURES][3] = {
		[LIVE_BYTES] = { "POOL", "LIVE", "ERROR" },
		[PEAK_BYTES] = { "POOL", "AT PEAK", "" },
		[INHERITED_BYTES] = { "POOL", "INHERITED", "" },
		[MAPPED_BYTES] = { "KIND", "MAPPED", "RESIDENT" },
	};
	struct text_column columns[] = {
		{ .title = heading_of(snapshot, figure), .fit = FIT_CODE },
		{ .title = titles[figure][0], .fit = FIT_NAME, .most_width = SCREEN_COLUMNS },
		{ .title = titles[figure][1], .least_width = 10 },
		{ .title = titles[figure][2],
		  .least_width = figure == MAPPED_BYTES ? 10 : 0,
		  .is_hidden = !*titles[figure][2] },
	};
	struct text_table table = { .arena = out->arena,
				    .columns = columns,
				    .column_count = ARRAY_LENGTH(columns),
				    .line_width = SCREEN_COLUMNS,
				    .indent = 2,
				    .fills = true,
				    .wraps = style.all_rows,
				    .colour = style.colour };

	for (size_t i = 0; i < count; i++) {
		const char *label = label_of(snapshot, &lines[i], 0, out->arena);

		/* The pool is cut before the function is. */
		columns[1].most_width =
			MIN(columns[1].most_width,
			    MAX(LEAST_POOL_COLUMNS, NAME_COLUMNS - escape_width(label)));
		text_table_add(&table, label);
		if (figure == MAPPED_BYTES)
			add_mapping_cells(&table, snapshot, &lines[i]);
		else
			add_heap_cells(&table, snapshot, figure, &lines[i]);
	}
	text_table_lay_out(&table);
	text_table_write_titles(out, &table);
	for (size_t i = 0; i < text_table_row_count(&table); i++) {
		table.cells[i * table.column_count] =
			label_of(snapshot, &lines[i], columns[0].width - 1, out->arena);
		text_table_write_row(out, &table, i);
	}
}
