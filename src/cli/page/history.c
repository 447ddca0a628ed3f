#include "cli/page/history.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/page/candidate.h"
#include "cli/page/stacks.h"

static const char *const scopes[] = { "global", "pool", "event", "stack", "mapping" };

static json_t *epochs_to_json(struct series series, int64_t origin_ns)
{
	json_t *times = cli_must(json_array()), *lows = cli_must(json_array());
	json_t *highs = cli_must(json_array());
	const struct history_row *last = &series.epochs[series.count - 1];

	for (const struct history_row *epoch = series.epochs; epoch <= last; epoch++) {
		json_array_append_new(times,
				      json_integer(milliseconds_from(origin_ns, epoch->start_ns)));
		json_array_append_new(lows, json_integer(epoch->low_bytes));
		json_array_append_new(highs, json_integer(epoch->high_bytes));
	}
	json_array_append_new(times, json_integer(milliseconds_from(origin_ns, last->end_ns)));
	return cli_must(json_pack("{so so so}", "time_ms", times, "low", lows, "high", highs));
}

/* "(other)" has no frames, and neither has a stack that was dropped once it held nothing. */
static void add_name(json_t *object, const struct snapshot *snapshot, struct namer *namer,
		     const struct history_row *epoch)
{
	json_t *stack = stack_of_series(snapshot, namer, epoch);

	if (!stack) {
		json_object_set_new(object, "name",
				    json_string(epoch->name ? epoch->name : "(other)"));
		return;
	}
	json_object_set(object, "name", json_array_get(json_object_get(stack, "frames"), 0));
	json_object_set_new(object, "stack", stack);
}

static struct candidate candidate_of(const struct snapshot *snapshot, struct series series)
{
	const struct history_row *rows = snapshot->tables[TABLE_HISTORY].rows;
	struct candidate candidate = { .trend = trend_in(snapshot, series),
				       .first = (size_t)(series.epochs - rows),
				       .count = series.count };

	for (size_t i = 0; i < series.count; i++)
		if (series.epochs[i].high_bytes > candidate.most_bytes)
			candidate.most_bytes = series.epochs[i].high_bytes;
	return candidate;
}

static json_t *scope_to_json(const struct snapshot *snapshot, struct namer *namer,
			     const char *scope, int64_t origin_ns)
{
	const struct history_row *rows = snapshot->tables[TABLE_HISTORY].rows;
	json_t *list = cli_must(json_array());
	struct candidate *candidates = NULL;
	size_t count = 0;

	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		if (strcmp(series.epochs->scope, scope) != 0)
			continue;
		candidates = array_grow(candidates, count, sizeof(*candidates));
		candidates[count++] = candidate_of(snapshot, series);
	}
	count = candidates ? candidates_choose(candidates, count) : 0;
	for (size_t i = 0; i < count; i++) {
		struct series series = { &rows[candidates[i].first], candidates[i].count };
		json_t *object = epochs_to_json(series, origin_ns);

		add_name(object, snapshot, namer, series.epochs);
		json_object_set_new(object, "trend",
				    candidate_trend_to_json(candidates[i].trend, origin_ns));
		json_array_append_new(list, object);
	}
	free(candidates);
	return list;
}

json_t *history_to_json(const struct snapshot *snapshot, struct namer *namer, int64_t origin_ns)
{
	json_t *history = cli_must(json_object());

	for (size_t i = 0; i < ARRAY_LENGTH(scopes); i++)
		json_object_set_new(history, scopes[i],
				    scope_to_json(snapshot, namer, scopes[i], origin_ns));
	return history;
}
