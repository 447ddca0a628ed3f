/* /tmp/perf-PID.map, in which a JIT compiler names its code: lines of "START SIZE name". */
#pragma once

#include <sys/types.h>

#include "report/snapshot.h"

struct perf_map {
	struct perf_symbol *symbols; /* by rising address */
	size_t count;
};

/*
 * Fills a zeroed map with the snapshot's file under `root`, if that process can have written it.
 * The file must belong to `owner`, to root or to the user. The map is in the snapshot's arena.
 */
void perf_map_read(struct perf_map *map, struct snapshot *snapshot, const char *root, uid_t owner,
		   bool is_running);

/* NULL if no line covers the address. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
