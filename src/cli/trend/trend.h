/*
 * The one rule that tells growth from load, warm-up and noise. docs/explain.md describes it and
 * gives its error rates. It uses no heap and no libm, so it can run in a signal handler.
 */
#pragma once

#include "report/snapshot.h"

/* The lower bounds of the process, a pool or an event move by this much while the truth rests. */
enum { TREND_COUNTED_ERROR_BYTES = 128 * 1024 };

struct trend {
	enum trend_kind kind;
	int64_t bytes_per_second; /* 0 unless it is growing; rounded, but never down to 0 */
	/* When the growth began, or when a steady series reached its level. 0 if unknown. */
	int64_t since_ns;
	int64_t grown_bytes; /* since then; 0 unless it is growing */
};

/* The epochs of one series, in the order of time. */
struct series {
	const struct history_row *epochs;
	size_t count;
};

/*
 * Judges a series at its end. It reads only start_ns, end_ns, low_bytes and high_bytes, so a
 * caller with point samples gives each as an epoch that lasts until the next, with low = high.
 * `error_bytes` is the half-width of a 95% interval round the last level: current_bytes_error for
 * a stack, and TREND_COUNTED_ERROR_BYTES for the rest.
 */
struct trend trend_of(struct series series, int64_t error_bytes);

/* The same for a series of the snapshot's history, with the error that belongs to it. */
struct trend trend_in(const struct snapshot *snapshot, struct series series);

/* Steps through the series of TABLE_HISTORY, from a zeroed one. Returns false after the last. */
bool series_next(const struct snapshot *snapshot, struct series *series);

/* The row of TABLE_STACKS with that id, or NULL. */
const struct stack_row *series_stack(const struct snapshot *snapshot, int64_t stack_id);

/* Makes TABLE_TRENDS: a row for each series, in the same order. Call it after the stacks are read.
 */
void trends_fill(struct snapshot *snapshot);
