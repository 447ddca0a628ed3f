/* Runs a job on a separate stack, since the thread's own may be small. Safe in a signal handler. */
#pragma once

#include "base/arena.h"
#include "preload/state/process.h"

typedef void side_stack_job_fn(struct process *process, struct arena *scratch, void *context);

/*
 * Runs the job on a stack of its own, with signals blocked and errno kept. Its allocations are not
 * counted, and a SIGPIPE or SIGXFSZ that it causes is dropped. Returns false if it could not run.
 */
bool side_stack_run(struct process *process, side_stack_job_fn *job, void *context);
