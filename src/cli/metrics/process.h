/* Turns one process's snapshot into series. */
#pragma once

#include "cli/metrics/exposition.h"
#include "cli/metrics/outside.h"

struct process {
	int64_t pid;
	int64_t start_ns;
	int64_t stats_ns; /* 0 before the first */
	int64_t rss_bytes;
	struct outside_figures outside;
};

/*
 * The first `max_rows` rows that the ledger made for a table have series of their own, and the rest
 * share "(other)". A ledger never forgets a row, so none ever moves from one series to another.
 */
void process_export(struct exposition *exposition, const struct process *process,
		    const struct snapshot *snapshot, size_t max_rows);
