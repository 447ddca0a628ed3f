/* Applies the rule for trends to a snapshot's history. */
#pragma once

#include "cli/trend/trend.h"
#include "report/line_ranking.h"

/*
 * The time at which the series are judged. That is their end, unless the process freed much of its
 * heap just before it exited, as destructors and interpreters do.
 */
int64_t history_judged_ns(const struct snapshot *snapshot);

/* Judges the series of one stack or of several, which hold `bytes` at the end, give or take. */
struct trend trend_of_stacks(const struct snapshot *snapshot, struct series series, int64_t bytes,
			     int64_t error_bytes);

/* Of the sum of TABLE_OBJECTS. */
struct error_sum error_of_objects(const struct snapshot *snapshot);

/* Judges a series of the snapshot's history, with the error that belongs to it. */
struct trend trend_in(const struct snapshot *snapshot, struct series series);

/* Makes TABLE_TRENDS: a row for each series, in the same order. */
void trends_fill(struct snapshot *snapshot);
