#include "cli/trend/series.h"

#include <sys/param.h>

#include "base/texts.h"
#include "cli/common/array.h"

static bool is_same_series(const struct history_row *a, const struct history_row *b)
{
	return a->stack_id == b->stack_id && a->scope == b->scope && is_same_text(a->name, b->name);
}

bool series_next(const struct snapshot *snapshot, struct series *series)
{
	const struct history_row *rows = snapshot->tables[TABLE_HISTORY].rows;
	size_t count = snapshot->tables[TABLE_HISTORY].count;
	size_t first = series->epochs ? (size_t)(series->epochs - rows) + series->count : 0;
	size_t end = first;

	if (first >= count)
		return false;
	while (end < count && is_same_series(&rows[end], &rows[first]))
		end++;
	*series = (struct series){ &rows[first], end - first };
	return true;
}

struct series series_find(const struct snapshot *snapshot, enum series_scope scope)
{
	for (struct series series = { 0 }; series_next(snapshot, &series);)
		if (series.epochs->scope == scope)
			return series;
	return (struct series){ 0 };
}

static void add_series(struct history_row *sums, size_t count, struct series one)
{
	for (size_t i = 0, at = 0; one.count && i < count; i++) {
		while (at + 1 < one.count && one.epochs[at].end_ns <= sums[i].start_ns)
			at++;
		if (one.epochs[at].start_ns >= sums[i].end_ns)
			continue;
		figure_add(&sums[i].low_bytes, one.epochs[at].low_bytes);
		figure_add(&sums[i].high_bytes, one.epochs[at].high_bytes);
	}
}

struct series series_sum(struct snapshot *snapshot, struct series_list parts)
{
	if (parts.count <= 1)
		return parts.count ? parts.list[0] : (struct series){ 0 };
	struct series global = series_find(snapshot, SERIES_GLOBAL);
	struct history_row *sums =
		cli_must(arena_array(&snapshot->arena, global.count, sizeof(*sums)));

	for (size_t i = 0; i < global.count; i++)
		sums[i] = (struct history_row){ .scope = parts.list->epochs->scope,
						.stack_id = FIGURE_NULL,
						.start_ns = global.epochs[i].start_ns,
						.end_ns = global.epochs[i].end_ns };
	for (size_t i = 0; i < parts.count; i++)
		add_series(sums, global.count, parts.list[i]);
	return (struct series){ sums, global.count };
}

struct series series_sum_of_scopes(struct snapshot *snapshot, enum series_scope scope,
				   enum series_scope other)
{
	struct series_list parts = { 0 };

	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		if (series.epochs->scope != scope && series.epochs->scope != other)
			continue;
		array_add(parts.list, parts.count, series);
	}
	struct series sum = series_sum(snapshot, parts);

	free(parts.list);
	return sum;
}

struct series series_mapped(struct snapshot *snapshot)
{
	struct series sum = series_find(snapshot, SERIES_MAPPED);

	if (sum.count)
		return sum;
	sum = series_sum_of_scopes(snapshot, SERIES_MAPPING, SERIES_MAPPING);
	struct history_row *rows =
		cli_must(arena_array(&snapshot->arena, sum.count, sizeof(*rows)));

	for (size_t i = 0; i < sum.count; i++) {
		rows[i] = sum.epochs[i];
		rows[i].scope = SERIES_MAPPED;
		rows[i].name = NULL;
		rows[i].stack_id = FIGURE_NULL;
	}
	return (struct series){ rows, sum.count };
}

struct series series_until(struct series series, int64_t time_ns)
{
	while (series.count && series.epochs[series.count - 1].start_ns >= time_ns)
		series.count--;
	return series;
}

int64_t series_last_low(struct series series)
{
	return series.count ? MAX(series.epochs[series.count - 1].low_bytes, 0) : 0;
}

int64_t series_lowest_since(struct series series, int64_t time_ns)
{
	int64_t lowest = series_last_low(series);

	for (size_t i = 0; i < series.count; i++)
		if (series.epochs[i].end_ns > time_ns)
			lowest = MIN(lowest, series.epochs[i].low_bytes);
	return MAX(lowest, 0);
}

int64_t series_highest_between(struct series series, int64_t from_ns, int64_t to_ns)
{
	int64_t highest = 0;

	for (size_t i = 0; i < series.count; i++)
		if (series.epochs[i].end_ns > from_ns && series.epochs[i].start_ns < to_ns)
			highest = MAX(highest, series.epochs[i].high_bytes);
	return highest;
}
