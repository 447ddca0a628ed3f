#include "cli/page/candidate.h"

#include "cli/common/array.h"
#include "report/tables.h"

static int faster_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return ORDER(b->trend.bytes_per_second, a->trend.bytes_per_second);
}

static int larger_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return ORDER(b->most_bytes, a->most_bytes);
}

size_t candidates_choose(struct candidate *candidates, size_t count)
{
	size_t growers = 0;

	if (count <= MAX_SHOWN_SERIES)
		return count;
	array_sort(candidates, count, sizeof(*candidates), faster_first);
	while (growers < MAX_SHOWN_SERIES / 2 && candidates[growers].trend.kind == TREND_GROWING)
		growers++;
	array_sort(candidates + growers, count - growers, sizeof(*candidates), larger_first);
	return MAX_SHOWN_SERIES;
}

json_t *candidate_trend_to_json(struct trend trend, int64_t origin_ns)
{
	return cli_must(json_pack("{ss sI sI sI}", "kind", trend_words[trend.kind],
				  "bytes_per_second", (json_int_t)trend.bytes_per_second,
				  "grown_bytes", (json_int_t)trend.grown_bytes, "since_ms",
				  milliseconds_from(origin_ns, trend.since_ns)));
}
