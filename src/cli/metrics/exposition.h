/* The metrics' names, and a set of series in Prometheus's text format. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/writer.h"
#include "ledger/format.h"

/* Room for any of a ledger's names, with every byte spelled as \xNN. */
enum { LABEL_VALUE_BYTES = 4 * NAME_BYTES + 1 };

enum metric {
	/* By pool and event. */
	METRIC_LIVE_BYTES,
	METRIC_LIVE_BLOCKS,
	METRIC_ORPHAN_BYTES,
	METRIC_ALLOCATED_BYTES,
	METRIC_ALLOCATED_BLOCKS,
	METRIC_FREED_BYTES,
	METRIC_FREED_BLOCKS,
	/* By pool. */
	METRIC_POOL_PEAK,
	METRIC_POOL_PEAK_ERROR,
	METRIC_POOL_GROWTH,
	METRIC_INHERITED,
	METRIC_THREADS,
	METRIC_THREADS_EXITED,
	/* By pair of pools. */
	METRIC_HANDOFF_BYTES,
	METRIC_HANDOFF_BLOCKS,
	/* By process. */
	METRIC_PEAK,
	METRIC_PEAK_ERROR,
	METRIC_LIVE_ERROR,
	METRIC_ESTIMATED,
	METRIC_MAPPED,
	METRIC_RSS,
	METRIC_WARNINGS,
	METRIC_START_TIME,
	METRIC_INFO,
	/* From /proc. */
	METRIC_RSS_PART,
	METRIC_PSS,
	METRIC_SWAP,
	METRIC_RSS_PART_TIME,
	METRIC_RESIDENT,
	/* From the allocator statistics. */
	METRIC_SAMPLE_TIME,
	METRIC_ALLOCATOR_ALLOCATED,
	METRIC_ALLOCATOR_ACTIVE,
	METRIC_ALLOCATOR_MAPPED,
	METRIC_ALLOCATOR_RESIDENT,
	METRIC_ALLOCATOR_RETAINED,
	METRIC_ALLOCATOR_METADATA,
	/* Of the scrape. */
	METRIC_PROCESSES,
	METRIC_COUNT
};

struct metric_series {
	enum metric metric;
	const char *labels; /* what goes between the braces */
	int64_t value;	    /* a time is in nanoseconds */
	int64_t start_ns;   /* of its process: tells it from a later one with the same labels */
};

/* Zeroed, it is empty. */
struct exposition {
	struct metric_series *series;
	size_t count;
	struct arena arena; /* for the labels */
};

/* Appends name="value" to a list of labels. The value is UTF-8, and at most a name's length. */
void exposition_label(struct writer *labels, const char *name, const char *value);

void exposition_add(struct exposition *exposition, struct metric_series series);

/* Sorts the series, and adds up those with the same name and labels. */
void exposition_finish(struct exposition *exposition);

/* Raises any counter that is below its value in an earlier exposition. Both are finished. */
void exposition_hold_counters(struct exposition *exposition, const struct exposition *earlier);

void exposition_print(const struct exposition *exposition, FILE *out);
void exposition_release(struct exposition *exposition);
