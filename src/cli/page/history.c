#include "cli/page/history.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/page/candidate.h"
#include "cli/page/stacks.h"
#include "report/tables.h"

static const char *const scopes[] = { "global",	 "pool",   "event",  "stack",
				      "mapping", "mapped", "process" };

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
static void add_name(json_t *object, const struct snapshot *snapshot,
		     const struct history_row *epoch)
{
	json_t *stack = stack_of_series(snapshot, epoch);

	if (!stack) {
		json_object_set_new(object, "name",
				    json_string(epoch->name ? epoch->name : "(other)"));
		return;
	}
	json_object_set(object, "name", json_array_get(json_object_get(stack, "frames"), 0));
	json_object_set_new(object, "stack", stack);
}

static const char *word_of(enum series_scope scope)
{
	return scope == SERIES_SCOPES ? "process" : scope_words[scope];
}

static struct candidate candidate_of(const struct judged_series *one, size_t index)
{
	struct candidate candidate = { .trend = one->trend, .first = index };

	for (size_t i = 0; i < one->series.count; i++)
		if (one->series.epochs[i].high_bytes > candidate.most_bytes)
			candidate.most_bytes = one->series.epochs[i].high_bytes;
	return candidate;
}

static json_t *series_to_json(const struct snapshot *snapshot, const struct judged_series *one,
			      int64_t origin_ns)
{
	json_t *object = epochs_to_json(one->series, origin_ns);

	add_name(object, snapshot, one->series.epochs);
	json_object_set_new(object, "trend", candidate_trend_to_json(one->trend, origin_ns));
	if (one->fastest_process)
		json_object_set_new(object, "growers",
				    json_pack("{sI ss}", "count",
					      (json_int_t)one->growing_processes, "fastest",
					      one->fastest_process));
	return object;
}

json_t *history_to_json(const struct snapshot *snapshot, struct judged_list all, int64_t origin_ns)
{
	struct candidate *candidates = cli_must(calloc(all.count + 1, sizeof(*candidates)));
	json_t *history = cli_must(json_object());

	for (size_t scope = 0; scope < ARRAY_LENGTH(scopes); scope++) {
		json_t *list = cli_must(json_array());
		size_t count = 0;

		for (size_t i = 0; i < all.count; i++)
			if (!strcmp(word_of(all.list[i].series.epochs->scope), scopes[scope]))
				candidates[count++] = candidate_of(&all.list[i], i);
		count = candidates_choose(candidates, count);
		for (size_t i = 0; i < count; i++)
			json_array_append_new(list, series_to_json(snapshot,
								   &all.list[candidates[i].first],
								   origin_ns));
		json_object_set_new(history, scopes[scope], list);
	}
	free(candidates);
	return history;
}
