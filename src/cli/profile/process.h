/* The half of the profile command that drives jemalloc's profiler in a process. */
#pragma once

#include "cli/common/cli.h"
#include "cli/profile/place.h"
#include "cli/profile/profile.h"
#include "cli/target/target.h"

enum profile_action { ACTION_FLUSH, ACTION_ON, ACTION_OFF, ACTIONS };

extern const char *const action_words[ACTIONS];

/* For the process that a TARGET names. Returns the exit status. */
int profile_process_run(const char *name, enum profile_action action, long wait_seconds);

/* Whether the process was started with jemalloc's profiling and, if it has ended, left a profile.
 */
bool profile_process_has_profiler(const struct target *target, const struct snapshot *snapshot);

/* Has the process write a profile or, if it has ended, finds its last one. Tells the user why not.
 */
bool profile_process_fetch(const struct profile_options *options, struct target *target,
			   struct profile_place *place);
