#include "cli/tree/summary.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "cli/common/array.h"
#include "cli/tree/process_lines.h"
#include "cli/tree/shares.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "cli/trend/trend.h"

/* A 24-line terminal, less the prompt. */
enum { SCREEN_LINES = 23, MOST_PROCESS_LINES = 8, FEWEST_PROCESS_LINES = 3, MOST_STACKS = 6 };
enum { COMMAND_COLUMNS = 16, NAME_COLUMNS = 48, FIGURE_COLUMNS = 10 };
enum { SECONDS_PER_HOUR = 3600, FAST_BYTES_PER_SECOND = 256 << 10, NOTABLE_MAPPED_BYTES = 1 << 20 };

struct ranking {
	enum table_id table;
	const char *heading;
	struct ranked {
		const void *row;
		int64_t held_bytes;
	} * rows;
	size_t count, shown;
};

struct summary {
	struct writer out;
	const struct tree *tree;
	const struct snapshot *merged;
	const struct process_row *processes;
	size_t process_count;
	struct text_style style;
	const char *bold;
};

static int64_t count_state(const struct summary *summary, enum process_state state)
{
	int64_t count = 0;

	for (size_t i = 0; i < summary->process_count; i++)
		count += summary->processes[i].state == state;
	return count;
}

static void write_title(struct summary *summary)
{
	const struct snapshot *merged = summary->merged;
	struct writer *out = &summary->out;
	const char *separator = ": ";

	paragraph_colour(out, summary->bold);
	writer_text(out, "heapledger: ");
	escape_column(out, merged->command, MIN(escape_width(merged->command), COMMAND_COLUMNS));
	writer_format(out, " [%ld] and its tree", merged->pid);
	paragraph_colour(out, summary->bold ? "" : NULL);
	for (enum process_state i = 0; i < PROCESS_STATES; i++) {
		if (!count_state(summary, i))
			continue;
		writer_format(out, "%s%ld %s", separator, count_state(summary, i), state_words[i]);
		separator = ", ";
	}
	writer_text(out, "\n");
}

static void write_resident(struct summary *summary)
{
	int64_t rss_bytes = 0, pss_bytes = 0, unknown = 0;

	for (size_t i = 0; i < summary->process_count; i++) {
		const struct process_row *row = &summary->processes[i];

		figure_add(&rss_bytes, row->rss_bytes);
		figure_add(&pss_bytes, row->pss_bytes);
		unknown += row->state == PROCESS_RUNNING && row->pss_bytes == FIGURE_NULL;
	}
	if (pss_bytes && !unknown)
		paragraph_write(&summary->out, summary->bold, "memory",
				"%s PSS, with shared pages once; RSS adds up to %s",
				human_bytes(pss_bytes).text, human_bytes(rss_bytes).text);
	else if (rss_bytes)
		paragraph_write(&summary->out, summary->bold, "memory",
				"RSS adds up to %s, with shared pages counted again. PSS is not "
				"known for %ld of them%s",
				human_bytes(rss_bytes).text, unknown,
				summary->tree->insists || !summary->tree->count ||
						!(summary->tree->members->path || pss_bytes) ?
					"" :
					": --sample reads it for large processes too");
}

static int64_t held_bytes(int64_t current_bytes, int64_t inherited_bytes)
{
	int64_t bytes = 0;

	figure_add(&bytes, current_bytes);
	figure_add(&bytes, inherited_bytes);
	return bytes;
}

static void write_heap(struct summary *summary)
{
	const struct summary_row *total = snapshot_global(summary->merged);
	enum snapshot_reason reason = summary->merged->reason;
	char when[64] = "", inherited[80] = "";
	int64_t in_total = 0;

	for (size_t i = 0; i < summary->process_count; i++)
		in_total += summary->processes[i].in_total == 1;
	if (reason == REASON_DEAD && in_total < count_state(summary, PROCESS_DEAD))
		writer_print(when, sizeof(when), " in the last %ld to die", in_total);
	else if (reason == REASON_DEAD)
		writer_print(when, sizeof(when), " when they died");
	else if (reason == REASON_EXIT)
		writer_print(when, sizeof(when), " in the last to exit");
	if (total->inherited_bytes > 0)
		writer_print(inherited, sizeof(inherited), ": %s their own, %s inherited",
			     human_bytes(total->current_bytes).text,
			     human_bytes(total->inherited_bytes).text);
	paragraph_write(&summary->out, summary->bold, "heap", "%s live%s%s%s",
			human_bytes(held_bytes(total->current_bytes, total->inherited_bytes)).text,
			when, inherited,
			summary->process_count > 1 && !*when && !*inherited ?
				", with each inherited block counted once" :
				"");
}

static const struct mapping_row *largest_mapping(const struct snapshot *merged)
{
	const void *row = NULL;

	stack_ranking_fill(merged, MAPPINGS_BY_SIZE, &row, 1);
	return row;
}

static void write_mapped(struct summary *summary)
{
	const struct mapping_row *largest = largest_mapping(summary->merged);
	int64_t bytes = snapshot_global(summary->merged)->mapped_bytes;
	char name[STACK_LABEL_BYTES];
	struct writer label = writer_fixed(name, sizeof(name));

	if (!largest || bytes < NOTABLE_MAPPED_BYTES)
		return;
	stack_text_short_label(&label, summary->merged, &largest->stack);
	paragraph_write(&summary->out, summary->bold, "mapped", "%s, of which %s by %s",
			human_bytes(bytes).text, human_bytes(largest->mapped_bytes).text, name);
}

/* The stack of a series in the scope "stack" or "mapping", or NULL. */
static const struct call_stack *stack_of(const struct snapshot *merged,
					 const struct trend_row *trend)
{
	enum table_id table = trend->scope != SERIES_MAPPING ? TABLE_STACKS : TABLE_MAPPINGS;

	for (size_t i = 0; i < merged->tables[table].count; i++) {
		const struct call_stack *stack = table_row(merged, table, i);

		if (stack->id == trend->stack_id)
			return stack;
	}
	return NULL;
}

static const struct trend_row *fastest_trend(const struct snapshot *merged)
{
	const struct trend_row *heap = stack_ranking_fastest(merged, SERIES_STACK);
	const struct trend_row *mapping = stack_ranking_fastest(merged, SERIES_MAPPING);

	if (!heap || !stack_of(merged, heap))
		heap = stack_ranking_fastest(merged, SERIES_GLOBAL);
	if (!mapping || !stack_of(merged, mapping))
		return heap;
	return heap && heap->growth_bytes_per_second >= mapping->growth_bytes_per_second ? heap :
											   mapping;
}

static void write_growth(struct summary *summary)
{
	const struct trend_row *trend = fastest_trend(summary->merged);
	const struct trend_row *trends = summary->merged->tables[TABLE_TRENDS].rows;
	char name[STACK_LABEL_BYTES], where[64] = "";
	struct writer label = writer_fixed(name, sizeof(name));

	if (!trend)
		return;
	const struct call_stack *stack = stack_of(summary->merged, trend);
	const struct tree_growth *growth =
		summary->tree->growth ? &summary->tree->growth[trend - trends] : NULL;
	int64_t rate = MAX(trend->growth_bytes_per_second, 0);
	bool is_fast = rate >= FAST_BYTES_PER_SECOND;

	if (trend->scope == SERIES_MAPPING)
		writer_text(&label, "the mappings of ");
	if (stack)
		stack_text_short_label(&label, summary->merged, stack);
	else
		writer_text(&label, "the heap");
	if (growth && growth->growing == 1)
		writer_print(where, sizeof(where), ", in process %ld", growth->fastest->row->pid);
	else if (growth)
		writer_print(where, sizeof(where), ", over %zu processes", growth->growing);
	paragraph_write(&summary->out, summary->bold ? "1;33" : NULL,
			count_state(summary, PROCESS_RUNNING) ? "growing" : "grew", "%s by %s%s%s",
			name, human_bytes(is_fast ? rate : rate * SECONDS_PER_HOUR).text,
			is_fast ? "/s" : " an hour", where);
}

static int holds_more_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return a->held_bytes != b->held_bytes ? ORDER(b->held_bytes, a->held_bytes) :
						ORDER(a->row, b->row);
}

static void rank(struct ranking *ranking, const struct snapshot *merged, struct arena *arena)
{
	size_t count = merged->tables[ranking->table].count;

	ranking->rows = cli_must(arena_array(arena, count + 1, sizeof(*ranking->rows)));
	for (size_t i = 0; i < count; i++) {
		const void *row = table_row(merged, ranking->table, i);
		const struct summary_row *sums = row;
		const struct stack_row *stack = row;
		int64_t bytes = ranking->table == TABLE_STACKS ?
					held_bytes(stack->current_bytes, stack->inherited_bytes) :
					held_bytes(sums->current_bytes, sums->inherited_bytes);

		if (bytes)
			ranking->rows[ranking->count++] = (struct ranked){ row, bytes };
	}
	qsort(ranking->rows, ranking->count, sizeof(*ranking->rows), holds_more_first);
}

static void name_stacks(struct snapshot *merged, struct name_request names,
			const struct ranking *stacks, bool all_rows)
{
	const struct trend_row *trend = fastest_trend(merged);
	size_t count = all_rows ? stacks->count : MIN(stacks->count, MOST_STACKS);
	int64_t *ids = cli_must(calloc(count + 2, sizeof(*ids)));

	for (size_t i = 0; i < count; i++)
		ids[i] = ((const struct call_stack *)stacks->rows[i].row)->id;
	if (trend)
		ids[count++] = trend->stack_id;
	if (largest_mapping(merged))
		ids[count++] = largest_mapping(merged)->stack.id;
	names.skip_runtime = !all_rows;
	names.stack_ids = ids;
	names.stack_id_count = count;
	stacks_name(merged, &names);
	free(ids);
}

static void write_figures(struct writer *out, int64_t live_bytes, int64_t inherited_bytes,
			  bool is_estimate, const char *last)
{
	struct phrase inherited = { "-" };

	if (inherited_bytes > 0)
		writer_print(inherited.text, sizeof(inherited.text), "%s%s", is_estimate ? "~" : "",
			     human_bytes(inherited_bytes).text);
	writer_format(out, "%*s%*s%*s\n", FIGURE_COLUMNS, human_bytes(live_bytes).text,
		      FIGURE_COLUMNS, inherited.text, FIGURE_COLUMNS, last);
}

static void write_stack(struct summary *summary, const struct stack_row *row)
{
	struct writer *out = &summary->out;
	const char *stacks = table_variable(summary->merged, "heapledger_stacks");

	stack_text_write_line(
		out, summary->merged,
		&(struct ranked_line){ &row->stack,
				       .shares = &(const struct stack_share *){ &(
					       struct stack_share){ .stack = &row->stack } },
				       .share_count = 1 },
		NAME_COLUMNS);
	write_figures(out, row->current_bytes, row->inherited_bytes,
		      !stacks || strcmp(stacks, "all") != 0,
		      row->current_bytes ? stack_text_error(summary->merged, row->current_bytes,
							    row->current_bytes_error)
						   .text :
					   "-");
}

static void write_ranking(struct summary *summary, const struct ranking *ranking, bool is_first)
{
	struct writer *out = &summary->out;

	if (!ranking->shown)
		return;
	writer_text(out, summary->style.all_rows || is_first ? "\n" : "");
	paragraph_colour(out, summary->bold);
	writer_format(out, "%-*s%*s%*s%*s", 2 + NAME_COLUMNS, ranking->heading, FIGURE_COLUMNS,
		      "LIVE", FIGURE_COLUMNS, "INHERITED", FIGURE_COLUMNS,
		      ranking->table == TABLE_STACKS ? "ERROR" : "BLOCKS");
	paragraph_colour(out, summary->bold ? "" : NULL);
	writer_text(out, "\n");
	for (size_t i = 0; i < ranking->shown; i++) {
		const struct summary_row *row = ranking->rows[i].row;

		writer_text(out, "  ");
		if (ranking->table == TABLE_STACKS) {
			write_stack(summary, ranking->rows[i].row);
			continue;
		}
		escape_column(out, ranking->table == TABLE_POOL ? row->pool : row->event_name,
			      NAME_COLUMNS);
		write_figures(out, row->current_bytes, row->inherited_bytes, false,
			      human_count(row->current_count).text);
	}
}

static long lines_left(const struct writer *out)
{
	long lines = SCREEN_LINES;

	for (const char *at = out->text; *at; at++)
		lines -= *at == '\n';
	return lines;
}

/* Gives each ranking a row in turn. Its first row also takes a line for the heading. */
static bool share_lines(struct ranking *rankings, size_t count, long lines)
{
	bool shows_all = true;

	for (size_t round = 0; round < MOST_STACKS; round++)
		for (struct ranking *ranking = rankings; ranking < rankings + count; ranking++) {
			long needed = round ? 1 : 2;
			bool is_essential = !round && ranking->table != TABLE_GLOBAL_BY_EVENT;

			if (ranking->shown != round || round == ranking->count ||
			    (needed > lines && !is_essential))
				continue;
			ranking->shown++;
			lines -= needed;
		}
	for (size_t i = 0; i < count; i++)
		shows_all &= rankings[i].shown == rankings[i].count;
	return shows_all;
}

static void write_tables(struct summary *summary, struct ranking *rankings, size_t count)
{
	/* Two gaps, the lines round the processes, a stack and a pool with headings, and the last.
	 */
	enum { OTHER_LINES = 10 };
	struct writer *out = &summary->out;
	long most =
		MIN(MAX(lines_left(out) - OTHER_LINES, FEWEST_PROCESS_LINES), MOST_PROCESS_LINES);

	writer_text(out, "\n");
	bool shows_all = process_lines_write(out, summary->merged, most, summary->style);

	for (size_t i = 0; summary->style.all_rows && i < count; i++)
		rankings[i].shown = rankings[i].count;
	if (!summary->style.all_rows)
		shows_all &= share_lines(rankings, count, lines_left(out) - 2);
	for (size_t i = 0, shown = 0; i < count; shown += rankings[i++].shown)
		write_ranking(summary, &rankings[i], !shown);
	if (shows_all || !summary->merged->target)
		return;
	/* It is never wrapped, so that it can be pasted. */
	writer_format(out, "%-*sheapledger report --tree ", LABEL_COLUMNS, "all rows");
	escape_terminal(out, summary->merged->target);
	writer_text(out, " --all\n");
}

void tree_print_summary(FILE *stream, struct tree *tree, struct name_request names, bool all_rows)
{
	struct snapshot *merged = &tree->merged;
	struct arena arena = { 0 };
	struct summary summary = { .out = writer_growing(&arena),
				   .tree = tree,
				   .merged = merged,
				   .processes = merged->tables[TABLE_PROCESSES].rows,
				   .process_count = merged->tables[TABLE_PROCESSES].count,
				   .style = { .colour = cli_use_colour(stream),
					      .all_rows = all_rows },
				   .bold = cli_use_colour(stream) ? "1" : NULL };
	struct ranking rankings[] = {
		{ .table = TABLE_STACKS, .heading = "STACK (function < caller)" },
		{ .table = TABLE_POOL, .heading = "POOL" },
		{ .table = TABLE_GLOBAL_BY_EVENT, .heading = "EVENT (who called)" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(rankings); i++)
		rank(&rankings[i], merged, &arena);
	name_stacks(merged, names, &rankings[0], all_rows);
	write_title(&summary);
	write_resident(&summary);
	write_heap(&summary);
	write_mapped(&summary);
	write_growth(&summary);
	for (size_t i = 0; i < merged->warning_count; i++)
		paragraph_write(&summary.out, summary.bold ? "1;33" : NULL, "warning", "%s",
				merged->warnings[i]);
	if (stack_text_absence(merged))
		paragraph_write(&summary.out, summary.bold, "stacks", "none: %s",
				stack_text_absence(merged));
	write_tables(&summary, rankings, ARRAY_LENGTH(rankings));
	fwrite(cli_must(arena.failed ? NULL : summary.out.text), 1, summary.out.length, stream);
	arena_release(&arena);
}
