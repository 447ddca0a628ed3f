/* Chooses the series that go into the page, among the recorder's own and those of the history. */
#pragma once

#include <jansson.h>

#include "cli/trend/trend.h"

enum { MAX_SHOWN_SERIES = 16 }; /* of one kind, such as pools */

struct candidate {
	struct trend trend;
	int64_t most_bytes;
	size_t first; /* where the caller finds its figures */
};

/*
 * Puts the chosen ones first, and returns their number. The fastest growers are sure of half of the
 * places however small they are, and the largest series get the rest.
 */
size_t candidates_choose(struct candidate *candidates, size_t count);

/* In the shape of Trend in web/data.js, with times in milliseconds from `origin_ns`. */
json_t *candidate_trend_to_json(struct trend trend, int64_t origin_ns);

/* Does not overflow, whatever times a damaged file holds. */
static inline json_int_t milliseconds_from(int64_t origin_ns, int64_t time_ns)
{
	return time_ns / 1000000 - origin_ns / 1000000;
}
