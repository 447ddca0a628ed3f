/* Stops one thread of a process at a moment when it can call dlopen and malloc. */
#pragma once

#include "cli/trace/remote.h"
#include "cli/trace/tracee.h"

/* Only within tracer_run. It tries for a few seconds. `stop_ns` gets the start of the last stop. */
bool safe_stop(struct remote *remote, struct tracee *thread, int64_t *stop_ns, struct refusal *why);
