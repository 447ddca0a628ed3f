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

/* The stack's nth frame that is the user's concern, from the inside; or the last for SIZE_MAX. */
static const struct stack_frame_row *nth_user_frame(const struct snapshot *snapshot,
						    const struct call_stack *stack, size_t n)
{
	size_t count, seen = 0;
	const struct stack_frame_row *frames = stack_text_frames(snapshot, stack->id, &count);
	const struct stack_frame_row *last = NULL;

	for (size_t i = 0; i < count && seen <= n; i++) {
		if (user_frame(frames[i].function, frames[i].module, frames[i].file)) {
			last = &frames[i];
			seen++;
		}
	}
	return seen > n || n == SIZE_MAX ? last : NULL;
}

static void write_address(struct writer *out, const char *module, uint64_t offset)
{
	writer_format(out, "%s%s0x%lx", module ? base_name(module) : "", module ? "+" : "", offset);
}

void stack_text_frame_function(struct writer *out, const struct stack_frame_row *frame)
{
	if (frame->function)
		writer_text(out, frame->function);
	else
		write_address(out, frame->module, (uint64_t)frame->offset);
}

static const char *module_of(const struct snapshot *snapshot, const struct code_address *address)
{
	const struct table *modules = &snapshot->tables[TABLE_MODULES];

	if ((uint64_t)address->module >= modules->count)
		return NULL;
	return ((const struct module_row *)modules->rows)[address->module].module;
}

void stack_text_function(struct writer *out, const struct snapshot *snapshot,
			 const struct call_stack *stack)
{
	const struct stack_frame_row *frame =
		stack->function ? NULL : nth_user_frame(snapshot, stack, 0);
	size_t at = 0;

	if (stack->function) {
		writer_text(out, stack->function);
	} else if (frame) {
		stack_text_frame_function(out, frame);
	} else if (!stack->depth) {
		writer_text(out, stack->id ? "(unknown)" : "(other)");
	} else {
		while (at < stack->depth &&
		       !user_frame(NULL, module_of(snapshot, &stack->addresses[at]), NULL))
			at++;
		const struct code_address *address = &stack->addresses[at < stack->depth ? at : 0];

		write_address(out, module_of(snapshot, address), address->offset);
	}
}

void stack_text_source(struct writer *out, const char *file, int64_t line)
{
	if (file)
		writer_text(out, base_name(file));
	if (file && line > 0)
		writer_format(out, ":%ld", line);
}

void stack_text_label(struct writer *out, const struct snapshot *snapshot,
		      const struct call_stack *stack)
{
	stack_text_function(out, snapshot, stack);
	writer_text(out, stack->file ? " " : "");
	stack_text_source(out, stack->file, stack->line);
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

static const char *thread_function(const struct snapshot *snapshot, const struct stack_row *row)
{
	const struct stack_frame_row *frame =
		stack_is_of_std_thread(row) ? nth_user_frame(snapshot, &row->stack, SIZE_MAX) :
					      NULL;

	return frame ? frame->function : NULL;
}

void stack_text_pool(struct writer *out, const struct snapshot *snapshot,
		     const struct stack_row *row)
{
	const char *function = thread_function(snapshot, row);

	writer_text(out, row->stack.pool ? row->stack.pool : "");
	if (function)
		writer_format(out, " %s", function);
}

void stack_text_thread_functions(struct writer *out, const struct snapshot *snapshot)
{
	const void *rows[STACKS_RANKED] = { 0 };
	const char *functions[STACKS_RANKED];
	size_t count = 0;

	stack_ranking_fill(snapshot, STACKS_OF_STD_THREAD, rows, STACKS_RANKED);
	for (size_t i = 0; i < STACKS_RANKED && rows[i]; i++) {
		const char *function = thread_function(snapshot, rows[i]);

		for (size_t earlier = 0; function && earlier < count; earlier++)
			if (!strcmp(function, functions[earlier]))
				function = NULL;
		if (function) {
			writer_format(out, "%s%s", count ? ", " : "", function);
			functions[count++] = function;
		}
	}
}

static bool is_setting(const struct snapshot *snapshot, const char *value)
{
	const char *setting = table_variable(snapshot, "heapledger_stacks");

	return setting && !strcmp(setting, value);
}

struct phrase stack_text_error(const struct snapshot *snapshot, const struct stack_row *row)
{
	struct phrase phrase = { "-" };

	if (row->current_bytes <= 0 || row->current_bytes_error < 0)
		return phrase;
	double percent = 100.0 * (double)row->current_bytes_error / (double)row->current_bytes;

	if (!row->current_bytes_error && is_setting(snapshot, "all"))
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
	if (snapshot->tables[TABLE_STACKS].count)
		return NULL;
	if (snapshot->ledger_version <= 1)
		return "the process ran under an older library, which records none";
	return is_setting(snapshot, "off") ? "HEAPLEDGER_STACKS is off" : NULL;
}

struct row_texts {
	char function[STACK_LABEL_BYTES];
	char source[STACK_LABEL_BYTES / 2];
	char pool[STACK_LABEL_BYTES / 2]; /* for a mapping, its kind */
	int source_columns;		  /* with the space before it */
};

static void describe(struct row_texts *texts, const struct snapshot *snapshot,
		     enum stack_order order, const void *row)
{
	const struct call_stack *stack = row;
	struct writer out = writer_fixed(texts->function, sizeof(texts->function));

	stack_text_function(&out, snapshot, stack);
	out = writer_fixed(texts->source, sizeof(texts->source));
	stack_text_source(&out, stack->file, stack->line);
	texts->source_columns = out.length ? 1 + escape_width(texts->source) : 0;
	out = writer_fixed(texts->pool, sizeof(texts->pool));
	if (order != MAPPINGS_BY_SIZE)
		stack_text_pool(&out, snapshot, row);
	else if (((const struct mapping_row *)row)->kind)
		writer_text(&out, ((const struct mapping_row *)row)->kind);
}

/* The function is cut before the file and line are. The caller gets what room is left. */
static void write_label(struct writer *out, const struct row_texts *texts,
			const struct stack_frame_row *caller, int columns)
{
	int for_function = MAX(columns - texts->source_columns, LEAST_FUNCTION_COLUMNS);

	columns -= paragraph_write_end(out, texts->function, for_function);
	if (texts->source_columns) {
		writer_text(out, " ");
		columns -= 1 + paragraph_write_end(out, texts->source, columns - 1);
	}
	if (caller && caller->function && strcmp(caller->function, "_start") != 0 &&
	    columns - 3 >= MIN(escape_width(caller->function), LEAST_CALLER_COLUMNS)) {
		writer_text(out, " < ");
		columns -= 3 + paragraph_write_end(out, caller->function, columns - 3);
	}
	writer_repeat(out, ' ', columns);
}

void stack_text_write_label(struct writer *out, const struct snapshot *snapshot,
			    const struct stack_row *row, int columns)
{
	struct row_texts texts;

	describe(&texts, snapshot, STACKS_BY_LIVE_BYTES, row);
	write_label(out, &texts, nth_user_frame(snapshot, &row->stack, 1), columns);
}

struct columns {
	int label, pool;
};

static struct columns lay_out(const struct snapshot *snapshot, enum stack_order order,
			      const void *const *rows, size_t count)
{
	const int room = SCREEN_COLUMNS - INDENT - 2 - BYTES_COLUMNS -
			 (order == MAPPINGS_BY_SIZE ? BYTES_COLUMNS : ERROR_COLUMNS);
	struct columns wanted = { .label = 2 * LEAST_FUNCTION_COLUMNS, .pool = strlen("POOL") };
	struct row_texts texts;

	for (size_t i = 0; i < count; i++) {
		describe(&texts, snapshot, order, rows[i]);
		wanted.label =
			MAX(wanted.label, escape_width(texts.function) + texts.source_columns);
		wanted.pool = MAX(wanted.pool, escape_width(texts.pool));
	}
	int pool = MIN(wanted.pool, MAX(room - wanted.label, LEAST_POOL_COLUMNS));

	return (struct columns){ room - pool, pool };
}

/* One sample of a small heap can weigh more than all of it, so the exact total limits it. */
static void write_figures(struct writer *out, const struct snapshot *snapshot,
			  enum stack_order order, const void *any)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const struct mapping_row *mapping = any;
	const struct stack_row *row = any;
	struct phrase bytes;

	if (order == MAPPINGS_BY_SIZE) {
		writer_format(out, "%*s%*s\n", BYTES_COLUMNS,
			      human_bytes(mapping->mapped_bytes).text, BYTES_COLUMNS,
			      mapping->resident_bytes == FIGURE_NULL ?
				      "unknown" :
				      human_bytes(mapping->resident_bytes).text);
		return;
	}
	if (order == STACKS_BY_LIVE_BYTES) {
		writer_format(out, "%*s%*s\n", BYTES_COLUMNS,
			      human_bytes(MIN(row->current_bytes, total->current_bytes)).text,
			      ERROR_COLUMNS, stack_text_error(snapshot, row).text);
		return;
	}
	/* The ledger keeps no error for these estimates. */
	writer_print(bytes.text, sizeof(bytes.text), "%s%s", is_setting(snapshot, "all") ? "" : "~",
		     human_bytes(order == STACKS_BY_PEAK_BYTES ?
					 MIN(row->bytes_at_peak, total->high_bytes) :
					 MIN(row->inherited_bytes, total->inherited_bytes))
			     .text);
	writer_format(out, "%*s\n", BYTES_COLUMNS, bytes.text);
}

/* If most of the memory has no sample, the largest stack is not the largest holder. */
static const char *heading_of(const struct snapshot *snapshot, enum stack_order order)
{
	bool live = order == STACKS_BY_LIVE_BYTES;
	const struct stack_row *stacks = snapshot->tables[TABLE_STACKS].rows;
	const struct summary_row *total = snapshot_global(snapshot);
	double sampled = 0;

	if (order == MAPPINGS_BY_SIZE)
		return "MAPPING (who called mmap)";
	if (order == STACKS_BY_INHERITED_BYTES)
		return "STACK (from before the fork)";
	for (size_t i = 0; i < snapshot->tables[TABLE_STACKS].count; i++)
		sampled += (double)MAX(live ? stacks[i].current_bytes : stacks[i].bytes_at_peak, 0);
	if (2 * sampled < (double)(live ? total->current_bytes : total->high_bytes))
		return "STACK (most bytes have no sample)";
	return live ? "STACK (function < caller)" : "STACK (who held the peak)";
}

void stack_text_write_table(struct writer *out, const struct snapshot *snapshot,
			    enum stack_order order, const void *const *rows, size_t count,
			    struct text_style style)
{
	static const char *const titles[STACK_ORDERS] = {
		[STACKS_BY_LIVE_BYTES] = "LIVE",
		[STACKS_BY_PEAK_BYTES] = "AT PEAK",
		[STACKS_BY_INHERITED_BYTES] = "INHERITED",
		[MAPPINGS_BY_SIZE] = "MAPPED",
	};
	struct columns columns = lay_out(snapshot, order, rows, count);
	struct row_texts texts;

	paragraph_colour(out, style.colour ? "1" : NULL);
	writer_format(out, "%-*s  %-*s%*s", INDENT + columns.label, heading_of(snapshot, order),
		      columns.pool, order == MAPPINGS_BY_SIZE ? "KIND" : "POOL", BYTES_COLUMNS,
		      titles[order]);
	if (order == STACKS_BY_LIVE_BYTES)
		writer_format(out, "%*s", ERROR_COLUMNS, "ERROR");
	if (order == MAPPINGS_BY_SIZE)
		writer_format(out, "%*s", BYTES_COLUMNS, "RESIDENT");
	paragraph_colour(out, style.colour ? "" : NULL);
	writer_text(out, "\n");
	for (size_t i = 0; i < count; i++) {
		const struct call_stack *row = rows[i];

		describe(&texts, snapshot, order, row);
		int width = escape_width(texts.function) + texts.source_columns;

		writer_repeat(out, ' ', INDENT);
		if (style.all_rows && width > columns.label) {
			write_label(out, &texts, NULL, width);
			writer_format(out, "\n%*s", INDENT + columns.label, "");
		} else {
			write_label(out, &texts, nth_user_frame(snapshot, row, 1), columns.label);
		}
		writer_text(out, "  ");
		escape_column(out, texts.pool, columns.pool);
		write_figures(out, snapshot, order, row);
	}
}
