/*
 * The one rule that tells growth from load, warm-up and noise. docs/explain.md describes it and
 * gives its error rates.
 */
#pragma once

#include "base/human.h"
#include "cli/trend/series.h"

/* The lower bounds of the process, a pool or an event move by this much while the truth rests. */
enum { TREND_COUNTED_ERROR_BYTES = 128 * 1024 };

struct trend {
	enum trend_kind kind;
	int64_t bytes_per_second; /* 0 unless it is growing; rounded, but never down to 0 */
	/* When the growth began, or when a steady series reached its level. 0 if unknown. */
	int64_t since_ns;
	int64_t grown_bytes; /* since then; 0 unless it is growing */
};

/*
 * Judges a series at its end. It reads only start_ns, end_ns, low_bytes and high_bytes, so a
 * caller with point samples gives each as an epoch that lasts until the next, with low = high.
 * `error_bytes` is the half-width of a 95% interval round the last level.
 */
struct trend trend_of(struct series series, int64_t error_bytes);

/* "382 MiB an hour", in a unit of time that suits something that was watched for that long. */
struct phrase trend_rate(double bytes_per_second, int64_t length_ns);
