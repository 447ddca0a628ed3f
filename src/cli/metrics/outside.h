/*
 * The figures that are read from /proc. They take a millisecond or more for each process, so a
 * server with many processes reuses most of them from an earlier scrape.
 */
#pragma once

#include "cli/target/target.h"

struct outside_figures {
	int64_t pid, start_ns;
	int64_t time_ns; /* when they were read */
	bool has_parts;	 /* without them, the rest is not known either */
	struct resident_row parts[OUTSIDE_PARTS];
	int64_t pss_bytes, swap_bytes;
};

/* Zeroed, it is empty. */
struct outside_cache {
	struct outside_figures *earlier, *current;
	size_t earlier_count, current_count;
	int64_t spent_ns; /* on reading, in this scrape */
};

/* The snapshot must just have been read from the target. `insists` is as for resident_pss_bytes. */
struct outside_figures outside_read(struct outside_cache *cache, struct target *target,
				    struct snapshot *snapshot, bool insists);

/* Forgets the processes that the scrape has not met. */
void outside_end_scrape(struct outside_cache *cache);

void outside_release(struct outside_cache *cache);
