/* Writes summaries where the options say. Safe in a signal handler. */
#pragma once

#include "base/arena.h"
#include "preload/dump/allocator_stats.h"
#include "report/snapshot.h"

enum dump_outcome { DUMP_DELIVERED, DUMP_UNDELIVERED, DUMP_IMPOSSIBLE };

/*
 * Unless told STATS_SKIP, it first reads the allocator's statistics, and flushes a profile if
 * profiling is on.
 */
enum dump_outcome summary_dump(struct process *process, enum snapshot_reason reason,
			       enum stats_policy stats_policy);

/* The parts of that, for a caller that is on the side stack already. */

/* Under profile_lock. */
void summary_flush_profile(struct process *process);

/* Returns whether it was delivered. */
bool summary_write(struct process *process, struct arena *scratch, enum snapshot_reason reason);

/* Writes the allocator's statistics, which a summary from a signal handler had to leave out. */
void summary_write_continuation(struct process *process, struct arena *scratch);
