/* The half of the profile command that asks a process. Each returns an exit status. */
#pragma once

#include "cli/common/cli.h"
#include "cli/profile/place.h"

/* The operands are a pid and on, off or flush. */
int profile_process_run(const struct invocation *call);

/* The second operand is a pid. Has it write a profile or, if it is dead, finds its last one. */
int profile_process_fetch(const struct invocation *call, struct profile_place *place);
