#include "report/stack_ranking.h"

#include <string.h>

#include "base/sort.h"
#include "report/trend.h"

bool stack_is_of_std_thread(const struct stack_row *row)
{
	return row->complete == 1 && row->stack.pool && !strcmp(row->stack.pool, STD_THREAD_POOL);
}

static int64_t size_of(const struct stack_row *row, enum stack_order order)
{
	if (order == STACKS_BY_LIVE_BYTES)
		return row->current_bytes;
	if (order == STACKS_BY_PEAK_BYTES)
		return row->bytes_at_peak;
	if (!stack_is_of_std_thread(row))
		return 0;
	return row->current_bytes > row->bytes_at_peak ? row->current_bytes : row->bytes_at_peak;
}

static bool is_larger(const void *a, const void *b, enum stack_order order)
{
	return size_of(a, order) != size_of(b, order) ? size_of(a, order) > size_of(b, order) :
							a < b;
}

static bool holds_more_now(const void *a, const void *b)
{
	return is_larger(a, b, STACKS_BY_LIVE_BYTES);
}

static bool held_more_at_peak(const void *a, const void *b)
{
	return is_larger(a, b, STACKS_BY_PEAK_BYTES);
}

size_t stack_ranking_fill(const struct snapshot *snapshot, enum stack_order order,
			  const void **rows, size_t limit)
{
	const struct summary_row *total = snapshot_global(snapshot);
	const struct table *table = &snapshot->tables[TABLE_STACKS];
	const struct stack_row *stacks = table->rows;
	/* Insertion suits a short list, and needs no memory for the stacks that stay out of it. */
	bool by_insertion = limit < table->count || order == STACKS_OF_STD_THREAD;
	size_t count = 0;

	if (order == STACKS_BY_PEAK_BYTES && total->current_bytes >= total->high_bytes / 2)
		return 0;
	for (size_t i = 0; i < table->count; i++) {
		size_t at = count < limit ? count : limit;

		if (size_of(&stacks[i], order) <= 0)
			continue;
		for (; by_insertion && at && is_larger(&stacks[i], rows[at - 1], order); at--)
			if (at < limit)
				rows[at] = rows[at - 1];
		if (at < limit)
			rows[at] = &stacks[i];
		count++;
	}
	if (!by_insertion)
		sort_pointers(rows, count,
			      order == STACKS_BY_LIVE_BYTES ? holds_more_now : held_more_at_peak);
	return count;
}

const struct trend_row *stack_ranking_fastest(const struct snapshot *snapshot, const char *scope)
{
	const struct trend_row *rows = snapshot->tables[TABLE_TRENDS].rows, *fastest = NULL;

	for (size_t i = 0; i < snapshot->tables[TABLE_TRENDS].count; i++)
		if (rows[i].scope && !strcmp(rows[i].scope, scope) && rows[i].trend &&
		    !strcmp(rows[i].trend, trend_name(TREND_GROWING)) &&
		    rows[i].growth_bytes_per_second >
			    (fastest ? fastest->growth_bytes_per_second : -1))
			fastest = &rows[i];
	return fastest;
}

static bool comes_first(const void *a, const void *b)
{
	return a < b;
}

size_t stack_ranking_choose(const struct snapshot *snapshot,
			    struct stack_row *chosen[STACKS_CHOSEN])
{
	const struct trend_row *growing = stack_ranking_fastest(snapshot, "stack");
	const void *rows[STACKS_CHOSEN] = { growing ? series_stack(snapshot, growing->stack_id) :
						      NULL };
	size_t count = 0;

	for (int order = 0; order < STACK_ORDERS; order++)
		stack_ranking_fill(snapshot, order, rows + 1 + order * STACKS_RANKED,
				   STACKS_RANKED);
	sort_pointers(rows, STACKS_CHOSEN, comes_first);
	for (size_t i = 0; i < STACKS_CHOSEN; i++)
		if (rows[i] && (!count || rows[i] != chosen[count - 1]))
			chosen[count++] = (struct stack_row *)rows[i];
	return count;
}
