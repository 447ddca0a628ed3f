/* Findings, and their rows: source lines with all their stacks added up, pools and events. */
#include <assert.h>
#include <string.h>

#include "base/texts.h"
#include "cli/analysis/finders.h"
#include "cli/common/array.h"
#include "ledger/recorder_format.h"
#include "report/stack_text.h"

struct finding *verdict_add(struct verdict *verdict, enum finding_kind kind)
{
	assert(!verdict_find(verdict, kind));
	struct finding *finding = &verdict->findings[verdict->finding_count++];
	struct arena *arena = &verdict->snapshot->arena;

	*finding = (struct finding){ .kind = kind,
				     .headline = writer_growing(arena),
				     .text = writer_growing(arena),
				     .next_step = writer_growing(arena),
				     .next_command = writer_growing(arena),
				     .bytes = FIGURE_NULL,
				     .series = verdict->heap };
	return finding;
}

const struct finding *verdict_find(const struct verdict *verdict, enum finding_kind kind)
{
	for (size_t i = 0; i < verdict->finding_count; i++)
		if (verdict->findings[i].kind == kind)
			return &verdict->findings[i];
	return NULL;
}

static int by_stack_id(const void *left, const void *right)
{
	return ORDER(((const struct series *)left)->epochs->stack_id,
		     ((const struct series *)right)->epochs->stack_id);
}

struct series_list stack_series_of(struct snapshot *snapshot)
{
	struct series_list all = { 0 };
	size_t room = 0;

	for (struct series series = { 0 }; series_next(snapshot, &series);)
		room++;
	all.list = cli_must(arena_array(&snapshot->arena, room, sizeof(*all.list)));
	for (struct series series = { 0 }; series_next(snapshot, &series);)
		if (series.epochs->stack_id > 0)
			all.list[all.count++] = series;
	array_sort(all.list, all.count, sizeof(*all.list), by_stack_id);
	return all;
}

struct series series_of_stack(const struct verdict *verdict, const struct call_stack *stack)
{
	struct series key = { &(struct history_row){ .stack_id = stack->id }, 0 };
	const struct series *found = bsearch(&key, verdict->stack_series.list,
					     verdict->stack_series.count, sizeof(key), by_stack_id);

	return found ? *found : (struct series){ 0 };
}

static void measure_line(const struct verdict *verdict, const struct ranked_line *line,
			 struct finding_row *row)
{
	const struct snapshot *snapshot = verdict->snapshot;

	if (row->scope != SERIES_MAPPING) {
		struct stack_share live = line_sum(snapshot, line, LIVE_BYTES);

		row->bytes = live.value;
		row->bytes_error = live.error;
		row->count = line_sum(snapshot, line, LIVE_BLOCKS).value;
		row->trend = trend_of_stacks(snapshot, row->series, live.value, live.error);
		return;
	}
	row->bytes = line_sum(snapshot, line, MAPPED_BYTES).value;
	if (((const struct mapping_row *)line->stack)->resident_bytes != FIGURE_NULL)
		row->resident_bytes = line_sum(snapshot, line, RESIDENT_BYTES).value;
	for (size_t i = 0; i < row->stack_count; i++)
		figure_add(&row->count, ((const struct mapping_row *)row->stacks[i])->count);
	row->trend = trend_in(snapshot, row->series);
}

struct finding_row row_of_line(const struct verdict *verdict, const struct ranked_line *line)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct writer name = writer_growing(&snapshot->arena);
	struct series_list parts = { cli_must(calloc(line->share_count, sizeof(*parts.list))), 0 };
	struct finding_row row = {
		.scope = series_scope_of(stack_table(snapshot, line->stack)),
		.stacks =
			cli_must(arena_array(&snapshot->arena, line->share_count, sizeof(void *))),
		.stack_count = line->share_count,
		.pool = line->pool,
		.bytes_error = FIGURE_NULL,
		.resident_bytes = FIGURE_NULL,
		.rank = (double)line->value,
	};

	for (size_t i = 0; i < line->share_count; i++) {
		row.stacks[i] = line->shares[i]->stack;
		parts.list[parts.count] = series_of_stack(verdict, row.stacks[i]);
		parts.count += parts.list[parts.count].count > 0;
	}
	row.series = series_sum(snapshot, parts);
	free(parts.list);
	stack_text_label(&name, snapshot, line->stack);
	row.name = name.text;
	measure_line(verdict, line, &row);
	return row;
}

static struct finding_row row_of_name(enum series_scope scope, const char *name, int64_t bytes)
{
	return (struct finding_row){ .scope = scope,
				     .name = or_unknown(name),
				     .bytes = bytes,
				     .bytes_error = FIGURE_NULL,
				     .count = FIGURE_NULL,
				     .resident_bytes = FIGURE_NULL,
				     .rank = (double)bytes };
}

struct finding_row row_of_series(const struct verdict *verdict, struct series series)
{
	bool is_pool = series.epochs->scope == SERIES_POOL;
	enum table_id table = is_pool ? TABLE_POOL : TABLE_GLOBAL_BY_EVENT;
	struct finding_row row =
		row_of_name(series.epochs->scope, series.epochs->name, series_last_low(series));

	table_each(const struct summary_row, named, verdict->snapshot, table)
		if (!strcmp(is_pool ? named->pool : named->event_name, row.name))
			row.bytes = named->current_bytes;
	row.series = series;
	row.trend = trend_in(verdict->snapshot, series);
	return row;
}

struct line_ranking lines_by(const struct verdict *verdict, bool of_mappings,
			     stack_value_fn *value_of, int64_t time_ns)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct stack_share *shares =
		cli_must(arena_array(&snapshot->arena, stack_count(snapshot), sizeof(*shares)));
	size_t count = 0;

	for (size_t i = 0; i < stack_count(snapshot); i++) {
		const struct call_stack *stack = stack_at(snapshot, i);

		if ((stack_table(snapshot, stack) == TABLE_MAPPINGS) != of_mappings)
			continue;
		shares[count] = (struct stack_share){ .stack = stack,
						      .value = value_of(verdict, stack, time_ns) };
		count += shares[count].value > 0;
	}
	return line_ranking_of(snapshot, shares, count, &snapshot->arena);
}

int64_t stack_gain_since(const struct verdict *verdict, const struct call_stack *stack,
			 int64_t time_ns)
{
	struct series series = series_of_stack(verdict, stack);

	if (!series.count)
		return 0;
	return stack_holding(verdict->snapshot, stack).value -
	       (series.epochs->start_ns > time_ns ? 0 : series_lowest_since(series, time_ns));
}

static void take_whole_line(const struct verdict *verdict, struct finding_row *row,
			    struct line_ranking ranking)
{
	array_each(line, ranking.lines, ranking.count) {
		if (line_compare(verdict->snapshot, line->stack, row->stacks[0]))
			continue;
		row->bytes = line->value;
		row->bytes_error = line->error;
		row->count = line_sum(verdict->snapshot, line, LIVE_BLOCKS).value;
		return;
	}
}

void rows_take_whole_lines(struct verdict *verdict)
{
	struct line_ranking ranking =
		line_ranking_by(verdict->snapshot, LIVE_BYTES, &verdict->snapshot->arena);

	array_each(one, verdict->findings, verdict->finding_count)
		array_each(row, one->rows, one->row_count)
			if (row->stacks && row->scope != SERIES_MAPPING &&
			    row->measure == HELD_AT_END)
				take_whole_line(verdict, row, ranking);
}

bool is_of_reused_objects(const struct finding_row *row)
{
	return row->stacks && is_same_text(row->stacks[0]->function, PYTHON_REUSED_FUNCTION);
}

/* Python's reused objects have no line to look at, so they come after those that have. */
static bool goes_before(const struct finding_row *row, const struct finding_row *other)
{
	if (is_of_reused_objects(row) != is_of_reused_objects(other))
		return is_of_reused_objects(other);
	return row->rank > other->rank;
}

void finding_offer(struct finding *finding, struct finding_row row)
{
	size_t at = finding->row_count;

	finding->row_count += at < MOST_FINDING_ROWS;
	for (; at > 0 && goes_before(&row, &finding->rows[at - 1]); at--)
		if (at < MOST_FINDING_ROWS)
			finding->rows[at] = finding->rows[at - 1];
	if (at < MOST_FINDING_ROWS)
		finding->rows[at] = row;
}

void finding_offer_lines(const struct verdict *verdict, struct finding *finding,
			 struct line_ranking ranking, int64_t least_value)
{
	for (size_t i = 0; i < ranking.count && i < MOST_FINDING_ROWS; i++) {
		if (ranking.lines[i].value < least_value)
			return;
		struct finding_row row = row_of_line(verdict, &ranking.lines[i]);

		row.trend = (struct trend){ .kind = TREND_UNKNOWN };
		finding_offer(finding, row);
	}
}

static bool is_listed(const struct verdict *verdict, const struct finding_row *row)
{
	for (size_t i = 0; i < verdict->finding_count; i++)
		for (size_t j = 0; j < verdict->findings[i].row_count; j++) {
			const struct finding_row *other = &verdict->findings[i].rows[j];

			if (other->measure == row->measure && !strcmp(other->name, row->name) &&
			    (other->scope == SERIES_MAPPING) == (row->scope == SERIES_MAPPING))
				return true;
		}
	return false;
}

static void offer_largest_pools(const struct verdict *verdict, struct finding *finding,
				bool of_inherited, int64_t least_bytes)
{
	table_each(const struct summary_row, pool, verdict->snapshot, TABLE_POOL) {
		struct finding_row row =
			row_of_name(SERIES_POOL, pool->pool,
				    of_inherited ? pool->inherited_bytes : pool->current_bytes);

		row.measure = of_inherited ? HELD_SINCE_FORK : HELD_AT_END;
		if (row.bytes > 0 && row.bytes >= least_bytes && !is_listed(verdict, &row))
			finding_offer(finding, row);
	}
}

void finding_offer_largest(const struct verdict *verdict, struct finding *finding,
			   enum stack_figure figure, int64_t least_bytes)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct line_ranking ranking = line_ranking_by(snapshot, figure, &snapshot->arena);

	if (!ranking.count && (figure == LIVE_BYTES || figure == INHERITED_BYTES))
		offer_largest_pools(verdict, finding, figure == INHERITED_BYTES, least_bytes);
	for (const struct ranked_line *line = ranking.lines;
	     line < ranking.lines + ranking.count && line->value >= least_bytes &&
	     finding->row_count < MOST_FINDING_ROWS;
	     line++) {
		struct finding_row row = row_of_line(verdict, line);

		if (figure == INHERITED_BYTES) {
			row.bytes = line->value;
			row.measure = HELD_SINCE_FORK;
			row.trend = (struct trend){ .kind = TREND_UNKNOWN };
		}
		if (line_is_significant(line) && !is_listed(verdict, &row))
			finding_offer(finding, row);
	}
}
