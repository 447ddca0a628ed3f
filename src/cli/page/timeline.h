/*
 * Live bytes over time, in total and by pool, event and account, in a fixed amount of memory. Old
 * samples are dropped, never averaged, so every figure on the page is one that was read.
 */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

struct timeline;

/* Release it with free. */
struct timeline *timeline_new(void);

/* Times must not go back. `resident_bytes` may be FIGURE_NULL. */
void timeline_add(struct timeline *timeline, int64_t time_ms, const struct snapshot *snapshot,
		  int64_t resident_bytes);

/* In the shape of Timeline in web/data.js. */
json_t *timeline_to_json(const struct timeline *timeline);
