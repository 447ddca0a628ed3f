/* The half of the profile command that drives jemalloc's profiler in a process. */
#pragma once

#include "cli/common/cli.h"
#include "cli/profile/place.h"
#include "cli/target/target.h"

/* The operands are a pid and on, off or flush. Returns the exit status. */
int profile_process_run(const struct invocation *call);

/* Whether the process was started with jemalloc's profiling and, if it has ended, left a profile.
 */
bool profile_process_has_profiler(const struct target *target, const struct snapshot *snapshot);

/* Has the process write a profile or, if it has ended, finds its last one. Tells the user why not.
 */
bool profile_process_fetch(const struct invocation *call, struct target *target,
			   struct profile_place *place);

/* Reads --wait. Returns false after telling the user why. */
bool profile_process_read_wait(const struct invocation *call, long *seconds);
