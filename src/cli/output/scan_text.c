#include "cli/output/scan_text.h"

#include <string.h>

#include "base/escape.h"
#include "base/os.h"
#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/trend/trend.h"
#include "report/charge.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

enum {
	MOST_ROWS = 8,
	/* A row that does not grow is shown from these parts of what is held, and of its root. */
	PART_OF_HELD = 100,
	PART_OF_ROOT = 10,
	/* Below this, a line is said to have allocated only some of a row. */
	SURE_PERCENT = 90,
	LINE_BYTES = 4096,
};

struct line {
	char buffer[LINE_BYTES];
	struct writer out;
};

static struct writer *begin_line(struct line *line)
{
	line->out = writer_fixed(line->buffer, sizeof(line->buffer));
	return &line->out;
}

static void print_line(FILE *stream, const char *figure, int depth, const char *text)
{
	char escaped[4 * LINE_BYTES];
	struct writer out = writer_fixed(escaped, sizeof(escaped));

	escape_terminal(&out, text);
	fprintf(stream, "%11s   %*s%s\n", figure, 2 * depth, "", escaped);
}

static void write_place(struct writer *out, const char *function, const char *file, int64_t line)
{
	writer_format(out, file ? "%s, " : "%s", function);
	stack_text_source(out, file, line);
}

static void write_blocks(struct writer *out, int64_t count, const char *type)
{
	writer_format(out, "%s block%s%s%s", human_count(count).text, count == 1 ? "" : "s",
		      type ? " of " : "", or_blank(type));
}

static void write_trend(struct writer *out, const struct snapshot *snapshot, enum trend_kind trend,
			int64_t bytes_per_second)
{
	int64_t age_ns = snapshot_scan(snapshot)->time_ns - snapshot->start_ns;

	if (trend == TREND_STEADY)
		writer_text(out, ", steady");
	if (bytes_per_second > 0)
		writer_format(out, ", growing by ~%s",
			      trend_rate((double)bytes_per_second, age_ns).text);
}

static void write_root(struct writer *out, const struct holder_row *root)
{
	static const char *const kinds[HOLDER_KINDS] = { [HOLDER_GLOBAL] = "global",
							 [HOLDER_THREAD_LOCAL] = "thread-local",
							 [HOLDER_STACK] = "stack",
							 [HOLDER_MAPPING] = "mapping" };

	writer_format(out, root->kind == HOLDER_SHARED ? "shared by %s" : "%s", root->name);
	if (!kinds[root->kind] || root->name[0] == '(')
		return;
	writer_format(out, " (%s", kinds[root->kind]);
	if (root->file || (root->module && !strstr(root->name, basename(root->module))))
		writer_text(out, ", ");
	if (root->file)
		stack_text_source(out, root->file, root->line);
	else if (root->module && !strstr(root->name, basename(root->module)))
		writer_text(out, basename(root->module));
	writer_text(out, ")");
}

static int compare_leak_lines(const void *left, const void *right)
{
	const struct leak_row *a = left, *b = right;
	int order = compare_texts(a->function, b->function);

	if (!order)
		order = compare_texts(a->file, b->file);
	if (!order)
		order = a->function ? ORDER(a->line, b->line) :
				      compare_texts(a->event_name, b->event_name);
	if (!order)
		order = compare_texts(a->type, b->type);
	return order ? order : ORDER(a->kind, b->kind);
}

static int compare_leak_bytes(const void *left, const void *right)
{
	int order = ORDER(((const struct leak_row *)right)->bytes,
			  ((const struct leak_row *)left)->bytes);

	return order ? order : compare_leak_lines(left, right);
}

static int compare_lines_then_bytes(const void *left, const void *right)
{
	int order = compare_leak_lines(left, right);

	return order ? order : compare_leak_bytes(left, right);
}

struct table scan_text_leaks_by_line(const struct snapshot *snapshot)
{
	size_t count = snapshot->tables[TABLE_LEAKS].count, kept = 0;
	struct leak_row *rows = cli_must(calloc(count + 1, sizeof(*rows)));

	for (size_t i = 0; i < count; i++)
		rows[i] = *(const struct leak_row *)table_row(snapshot, TABLE_LEAKS, i);
	array_sort(rows, count, sizeof(*rows), compare_lines_then_bytes);
	for (size_t i = 0; i < count; i++) {
		if (!kept || compare_leak_lines(&rows[kept - 1], &rows[i])) {
			rows[kept++] = rows[i];
			continue;
		}
		struct leak_row *sum = &rows[kept - 1];

		sum->count += rows[i].count;
		sum->bytes += rows[i].bytes;
		sum->estimated |= rows[i].estimated;
		sum->growth_bytes_per_second += rows[i].growth_bytes_per_second;
		if (sum->block_bytes != rows[i].block_bytes)
			sum->block_bytes = FIGURE_NULL;
		if (sum->trend != rows[i].trend)
			sum->trend = TREND_UNKNOWN;
	}
	array_sort(rows, kept, sizeof(*rows), compare_leak_bytes);
	return (struct table){ rows, kept };
}

/* The blocks that have no line were counted one by one. */
static const char *rough(const struct leak_row *leak)
{
	return leak->estimated && leak->function ? "~" : "";
}

static void write_leak(struct writer *out, const struct leak_row *leak)
{
	writer_text(out, rough(leak));
	write_blocks(out, leak->count, leak->type);
	if (!leak->type && leak->block_bytes != FIGURE_NULL)
		writer_format(out, " of %s", human_bytes(leak->block_bytes).text);
	if (leak->kind != LEAK_DIRECT)
		writer_text(out, leak->kind == LEAK_CYCLE ? " in cycles" : " behind lost ones");
}

static void write_leak_place(struct writer *out, const struct leak_row *leak)
{
	writer_text(out, "from ");
	if (leak->function)
		write_place(out, leak->function, leak->file, leak->line);
	else
		writer_format(out, "%s, at a line that was not sampled",
			      leak->event_name ? leak->event_name : "the program");
}

/* A line that allocates for others, as strdup's callers do, is known by who called it. */
static void write_callers(struct writer *out, const struct snapshot *snapshot, int64_t stack_id)
{
	const struct call_stack *stack = stack_find(snapshot, stack_id);
	struct shown_frames shown =
		stack ? stack_shown(snapshot, stack, 3) : (struct shown_frames){ 0 };
	char buffer[FRAME_ADDRESS_BYTES];

	for (size_t i = shown.charged + 1; i < shown.count; i++)
		writer_format(out, " < %s", frame_function(shown.list[i], buffer));
}

static bool has_other_callers(const struct snapshot *snapshot, const struct leak_row *sum)
{
	struct line shown, other;
	int64_t bytes = 0;

	write_callers(begin_line(&shown), snapshot, sum->stack_id);
	for (size_t i = 0; i < snapshot->tables[TABLE_LEAKS].count; i++) {
		const struct leak_row *part = table_row(snapshot, TABLE_LEAKS, i);

		if (compare_leak_lines(part, sum))
			continue;
		write_callers(begin_line(&other), snapshot, part->stack_id);
		bytes += strcmp(shown.buffer, other.buffer) ? 0 : part->bytes;
	}
	return shown.out.length && bytes < sum->bytes / 100 * SURE_PERCENT;
}

static void print_lost(FILE *stream, const struct snapshot *snapshot, bool all_rows)
{
	const struct scan_row *scan = snapshot_scan(snapshot);
	struct table lines = scan_text_leaks_by_line(snapshot);
	int64_t rest_bytes = scan->lost_bytes;
	bool is_sampled = false;
	struct line line;
	size_t shown = 0;

	cli_print_heading(stream, "Lost: nothing points to %s in %s %s",
			  human_bytes(scan->lost_bytes).text, human_count(scan->lost_count).text,
			  scan->lost_count == 1 ? "block" : "blocks");
	for (; shown < lines.count && (all_rows || shown < MOST_ROWS); shown++) {
		const struct leak_row *leak = (const struct leak_row *)lines.rows + shown;

		write_leak(begin_line(&line), leak);
		write_trend(&line.out, snapshot, TREND_UNKNOWN, leak->growth_bytes_per_second);
		print_line(stream, human_bytes(leak->bytes).text, 0, line.buffer);
		write_leak_place(begin_line(&line), leak);
		write_callers(&line.out, snapshot, leak->stack_id);
		if (has_other_callers(snapshot, leak))
			writer_text(&line.out, ", and other callers");
		print_line(stream, "", 1, line.buffer);
		rest_bytes -= leak->bytes;
		is_sampled |= leak->estimated || !leak->function;
	}
	if (shown < lines.count)
		fprintf(stream, "%11s   in %zu more rows, which --all shows\n",
			human_bytes(rest_bytes).text, lines.count - shown);
	if (is_sampled)
		fputs("The split by line is estimated. With HEAPLEDGER_STACKS=all, it is exact.\n",
		      stream);
	fputs("A block also looks lost if its only pointer is encoded or not aligned.\n", stream);
	free(lines.rows);
}

static void write_held_blocks(struct writer *out, const struct snapshot *snapshot,
			      const struct holder_row *row)
{
	const struct call_stack *stack = stack_find(snapshot, row->stack_id);

	if (row->name)
		writer_format(out, "%s: ", row->name);
	write_blocks(out, row->count, row->type);
	if (!row->function)
		return;
	writer_text(out, row->line_percent < SURE_PERCENT ? ", some from " : " from ");
	write_place(out, row->function, row->file, row->line);
	if (stack && stack->pool && snapshot->tables[TABLE_POOL].count > 1)
		writer_format(out, ", pool %s", stack->pool);
}

/* A row without a name or a type that only leads on to others says nothing. */
static bool is_worth_showing(const struct snapshot *snapshot, const struct holder_row *root,
			     const struct holder_row *row)
{
	int64_t least_bytes = root->retained_bytes / PART_OF_ROOT;

	/* A small leak beside a large cache is why their root grows. */
	if (row->growth_bytes_per_second > root->growth_bytes_per_second / PART_OF_ROOT &&
	    row->growth_bytes_per_second > 0 && row->function)
		return true;
	if (row->retained_bytes < least_bytes ||
	    (row != root + 1 && row->growth_bytes_per_second <= 0 &&
	     row->retained_bytes < snapshot_scan(snapshot)->found_bytes / PART_OF_HELD))
		return false;
	return row->name || row->type || row->bytes >= least_bytes / 2 || row == root + 1;
}

/* Prints a root and the large rows below it. */
static void print_holder(FILE *stream, const struct snapshot *snapshot,
			 const struct holder_row *root, bool all_rows)
{
	const struct holder_row *rows = snapshot->tables[TABLE_HOLDERS].rows;
	const struct holder_row *end = rows + snapshot->tables[TABLE_HOLDERS].count;
	struct line line;

	write_root(begin_line(&line), root);
	write_trend(&line.out, snapshot, root->trend, root->growth_bytes_per_second);
	print_line(stream, human_bytes(root->retained_bytes).text, 0, line.buffer);
	for (const struct holder_row *row = root + 1; row < end && row->parent_id != FIGURE_NULL;
	     row++) {
		int depth = 0;

		if (!all_rows && !is_worth_showing(snapshot, root, row))
			continue;
		for (const struct holder_row *at = row; at != root; at = &rows[at->parent_id - 1])
			depth += all_rows || is_worth_showing(snapshot, root, at);
		write_held_blocks(begin_line(&line), snapshot, row);
		print_line(stream, human_bytes(row->retained_bytes).text, depth, line.buffer);
	}
}

static void print_held(FILE *stream, const struct snapshot *snapshot, bool all_rows)
{
	const struct scan_row *scan = snapshot_scan(snapshot);
	int64_t held_bytes = scan->found_bytes - scan->lost_bytes, rest_bytes = 0;
	size_t shown = 0, rest_count = 0;

	cli_print_heading(stream, "Held: %s", human_bytes(held_bytes).text);
	table_each(const struct holder_row, root, snapshot, TABLE_HOLDERS) {
		if (root->parent_id != FIGURE_NULL)
			continue;
		if (all_rows ||
		    (root->growth_bytes_per_second > 0 && shown < 2 * (size_t)MOST_ROWS) ||
		    (shown < MOST_ROWS && root->retained_bytes >= held_bytes / PART_OF_HELD)) {
			print_holder(stream, snapshot, root, all_rows);
			shown++;
		} else {
			rest_bytes += root->retained_bytes;
			rest_count++;
		}
	}
	if (rest_count)
		fprintf(stream, "%11s   under %zu more %s, which --all shows\n",
			human_bytes(rest_bytes).text, rest_count,
			rest_count == 1 ? "holder" : "holders");
}

static void print_totals(FILE *stream, const struct snapshot *snapshot)
{
	const struct scan_row *scan = snapshot_scan(snapshot);
	bool is_now = snapshot->time_ns - scan->time_ns < NS_PER_SECOND &&
		      snapshot->reason == REASON_LIVE;
	struct line line;

	escape_terminal(begin_line(&line), snapshot->command);
	if (!is_now)
		fprintf(stream, "This scan was made at %s.\n", human_time(scan->time_ns).text);
	fprintf(stream, "%s [%ld] %s %s in %s blocks, ", line.buffer, snapshot->pid,
		is_now ? "holds" : "held", human_bytes(scan->expected_bytes).text,
		human_count(scan->expected_count).text);
	if (scan->complete)
		fputs("and all were found.", stream);
	else
		fprintf(stream, "but the scan found %ld bytes in %ld blocks, not %ld in %ld.",
			scan->found_bytes, scan->found_count, scan->expected_bytes,
			scan->expected_count);
	fprintf(stream, " It was paused for %s.\n\n", human_duration(scan->pause_ns).text);
}

void scan_text_print(FILE *stream, const struct snapshot *snapshot, bool all_rows)
{
	const struct scan_row *scan = snapshot_scan(snapshot);

	print_totals(stream, snapshot);
	if (!scan->complete)
		cli_print_heading(
			stream, "Lost: not known, since one block that was missed may hold many.");
	else if (scan->lost_count)
		print_lost(stream, snapshot, all_rows);
	else
		cli_print_heading(stream, "Lost: nothing");
	if (scan->suppressed_count)
		fprintf(stream, "Suppressed: %s in %s blocks\n",
			human_bytes(scan->suppressed_bytes).text,
			human_count(scan->suppressed_count).text);
	fputc('\n', stream);
	print_held(stream, snapshot, all_rows);
}

void scan_text_write_summary(struct writer *out, const struct snapshot *snapshot)
{
	enum { MOST_NAMED = 3 };
	const struct scan_row *scan = snapshot_scan(snapshot);
	struct table lines = scan_text_leaks_by_line(snapshot);
	struct line line;

	writer_format(begin_line(&line), "%s at the scan of %s",
		      !scan->complete  ? "not known" :
		      scan->lost_count ? human_bytes(scan->lost_bytes).text :
					 "nothing",
		      human_time(scan->time_ns).text);
	if (lines.count) {
		writer_text(&line.out, "; the most ");
		write_leak_place(&line.out, lines.rows);
	}
	paragraph_write(out, NULL, "lost", "%s", line.buffer);
	begin_line(&line);
	for (size_t i = 0, named = 0;
	     i < snapshot->tables[TABLE_HOLDERS].count && named < MOST_NAMED; i++) {
		const struct holder_row *root = table_row(snapshot, TABLE_HOLDERS, i);

		if (root->parent_id == FIGURE_NULL)
			writer_format(&line.out, "%s%s by %s", named++ ? "; " : "",
				      human_bytes(root->retained_bytes).text, root->name);
	}
	paragraph_write(out, NULL, "held", "%s", line.out.length ? line.buffer : "nothing");
	free(lines.rows);
}

/* A holder or a leaking line, in both scans. */
struct change {
	char *name;
	int64_t bytes;
};

struct changes {
	struct change *list;
	size_t count;
};

static void add_change(struct changes *changes, const char *name, int64_t bytes)
{
	array_add(changes->list, changes->count, (struct change){ cli_must(strdup(name)), bytes });
}

static void add_changes(struct changes *changes, const struct snapshot *snapshot, int sign,
			bool is_sampled)
{
	struct line line;

	table_each(const struct leak_row, leak, snapshot, TABLE_LEAKS) {
		writer_text(begin_line(&line), is_sampled ? "lost (estimated), " : "lost, ");
		write_leak_place(&line.out, leak);
		add_change(changes, line.buffer, sign * leak->bytes);
	}
	table_each(const struct holder_row, root, snapshot, TABLE_HOLDERS) {
		if (root->parent_id != FIGURE_NULL)
			continue;
		write_root(begin_line(&line), root);
		add_change(changes, line.buffer, sign * root->retained_bytes);
	}
}

static int compare_change_names(const void *left, const void *right)
{
	return strcmp(((const struct change *)left)->name, ((const struct change *)right)->name);
}

static int compare_change_bytes(const void *left, const void *right)
{
	int order = ORDER(llabs(((const struct change *)right)->bytes),
			  llabs(((const struct change *)left)->bytes));

	return order ? order : compare_change_names(left, right);
}

static void print_change(FILE *stream, const struct change *change, int64_t length_ns)
{
	struct phrase figure;
	struct line line;

	writer_print(figure.text, sizeof(figure.text), "%s%s", change->bytes > 0 ? "+" : "",
		     human_bytes(change->bytes).text);
	writer_text(begin_line(&line), change->name);
	if (change->bytes > 0 && length_ns >= NS_PER_SECOND)
		writer_format(&line.out, ", or %s",
			      trend_rate((double)change->bytes * NS_PER_SECOND / (double)length_ns,
					 length_ns)
				      .text);
	print_line(stream, figure.text, 0, line.buffer);
}

void scan_text_print_changes(FILE *stream, const struct snapshot *base,
			     const struct snapshot *snapshot, bool all_rows)
{
	int64_t length_ns = snapshot_scan(snapshot)->time_ns - snapshot_scan(base)->time_ns;
	bool is_sampled = !stack_text_is_exact(base) || !stack_text_is_exact(snapshot);
	struct changes changes = { 0 };
	size_t shown = 0;

	fputc('\n', stream);
	if (snapshot_same_process(base, snapshot) && length_ns >= 0) {
		cli_print_heading(stream, "Changes since the scan %s before:",
				  human_duration(length_ns).text);
	} else {
		cli_print_heading(stream, "Changes from the scan of process %ld at %s:", base->pid,
				  human_time(snapshot_scan(base)->time_ns).text);
		length_ns = 0;
	}
	add_changes(&changes, base, -1, is_sampled);
	add_changes(&changes, snapshot, 1, is_sampled);
	array_sort(changes.list, changes.count, sizeof(struct change), compare_change_names);
	for (size_t i = 1; i < changes.count; i++) {
		if (compare_change_names(&changes.list[i - 1], &changes.list[i]))
			continue;
		changes.list[i].bytes += changes.list[i - 1].bytes;
		changes.list[i - 1].bytes = 0;
	}
	array_sort(changes.list, changes.count, sizeof(struct change), compare_change_bytes);
	for (size_t i = 0; i < changes.count; i++) {
		if (changes.list[i].bytes && (shown++ < MOST_ROWS || all_rows))
			print_change(stream, &changes.list[i], length_ns);
		free(changes.list[i].name);
	}
	if (!shown)
		print_line(stream, "", 0, "none");
	else if (shown > MOST_ROWS && !all_rows)
		fprintf(stream, "%11s   and %zu smaller ones, which --all shows\n", "",
			shown - MOST_ROWS);
	free(changes.list);
}
