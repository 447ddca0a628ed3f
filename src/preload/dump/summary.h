/* Writes summaries where the options say. Safe in a signal handler. */
#pragma once

#include "base/arena.h"
#include "preload/dump/allocator_stats.h"

enum dump_outcome { DUMP_DELIVERED, DUMP_UNDELIVERED, DUMP_IMPOSSIBLE };

/* Unless told SAMPLE_NOT, first samples the allocator, and flushes a profile if profiling is on. */
enum dump_outcome dump_now(struct process *process, const char *reason, enum sampling sampling);

/* The parts of that, for a caller that is in a shelter already. */

/* Under profile_lock. */
void dump_profile_if_on(struct process *process);

/* Returns whether it was delivered. */
bool dump_summary(struct process *process, struct arena *scratch, const char *reason);

/* The part of a text summary that its signal handler had to leave out. */
void dump_sequel(struct process *process, struct arena *scratch);
