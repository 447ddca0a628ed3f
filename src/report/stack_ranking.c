#include "report/stack_ranking.h"

#include <string.h>

#include "base/sort.h"
#include "report/tables.h"
#include "cli/trend/trend.h"

static int64_t size_of(const void *any, enum stack_order order)
{
	const struct mapping_row *mapping = any;
	const struct stack_row *row = any;

	if (order == MAPPINGS_BY_SIZE)
		return mapping->resident_bytes == FIGURE_NULL ? mapping->mapped_bytes :
								mapping->resident_bytes;
	if (order == STACKS_BY_INHERITED_BYTES)
		return row->inherited_bytes;
	if (order == STACKS_BY_LIVE_BYTES)
		return row->current_bytes;
	return row->bytes_at_peak;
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

static bool inherited_more(const void *a, const void *b)
{
	return is_larger(a, b, STACKS_BY_INHERITED_BYTES);
}

static bool maps_more(const void *a, const void *b)
{
	return is_larger(a, b, MAPPINGS_BY_SIZE);
}

/* A mapping of which nothing is resident is still listed. */
static bool is_empty(const void *row, enum stack_order order)
{
	if (order == MAPPINGS_BY_SIZE)
		return ((const struct mapping_row *)row)->mapped_bytes <= 0;
	return size_of(row, order) <= 0;
}

size_t stack_ranking_fill(const struct snapshot *snapshot, enum stack_order order,
			  const void **rows, size_t limit)
{
	static bool (*const sorts[STACK_ORDERS])(const void *, const void *) = {
		[STACKS_BY_LIVE_BYTES] = holds_more_now,
		[STACKS_BY_PEAK_BYTES] = held_more_at_peak,
		[STACKS_BY_INHERITED_BYTES] = inherited_more,
		[MAPPINGS_BY_SIZE] = maps_more,
	};
	const struct summary_row *total = snapshot_global(snapshot);
	enum table_id table = order == MAPPINGS_BY_SIZE ? TABLE_MAPPINGS : TABLE_STACKS;
	/* Insertion suits a short list, and needs no memory for the stacks that stay out of it. */
	bool by_insertion = limit < snapshot->tables[table].count || !sorts[order];
	size_t count = 0;

	if (order == STACKS_BY_PEAK_BYTES && total->current_bytes >= total->high_bytes / 2)
		return 0;
	for (size_t i = 0; i < snapshot->tables[table].count; i++) {
		const void *row = table_row(snapshot, table, i);
		size_t at = count < limit ? count : limit;

		if (is_empty(row, order))
			continue;
		for (; by_insertion && at && is_larger(row, rows[at - 1], order); at--)
			if (at < limit)
				rows[at] = rows[at - 1];
		if (at < limit)
			rows[at] = row;
		count++;
	}
	if (!by_insertion)
		sort_pointers(rows, count, sorts[order]);
	return count;
}

const struct trend_row *stack_ranking_fastest(const struct snapshot *snapshot,
					      enum series_scope scope)
{
	const struct trend_row *rows = snapshot->tables[TABLE_TRENDS].rows, *fastest = NULL;

	for (size_t i = 0; i < snapshot->tables[TABLE_TRENDS].count; i++)
		if (rows[i].scope == scope && rows[i].trend == TREND_GROWING &&
		    rows[i].growth_bytes_per_second >
			    (fastest ? fastest->growth_bytes_per_second : -1))
			fastest = &rows[i];
	return fastest;
}

static const struct mapping_row *mapping_of(const struct snapshot *snapshot, int64_t stack_id)
{
	const struct mapping_row *rows = snapshot->tables[TABLE_MAPPINGS].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_MAPPINGS].count; i++)
		if (rows[i].stack.id == stack_id)
			return &rows[i];
	return NULL;
}

const struct mapping_row *stack_ranking_growing_mapping(const struct snapshot *snapshot)
{
	const struct trend_row *trend = stack_ranking_fastest(snapshot, SERIES_MAPPING);

	return trend ? mapping_of(snapshot, trend->stack_id) : NULL;
}

const struct mapping_row *stack_ranking_highest_mapping(const struct snapshot *snapshot,
							int64_t *high_bytes)
{
	const struct history_row *rows = snapshot->tables[TABLE_HISTORY].rows, *highest = NULL;

	for (size_t i = 0; i < snapshot->tables[TABLE_HISTORY].count; i++)
		if (rows[i].high_bytes > (highest ? highest->high_bytes : 0) &&
		    rows[i].stack_id > 0 && rows[i].scope == SERIES_MAPPING)
			highest = &rows[i];
	*high_bytes = highest ? highest->high_bytes : 0;
	return highest ? mapping_of(snapshot, highest->stack_id) : NULL;
}
