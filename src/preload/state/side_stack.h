/* Runs a larger job inside the host without disturbing it. Safe in a signal handler. */
#pragma once

#include "base/arena.h"
#include "preload/state/process.h"

typedef void shelter_job_fn(struct process *process, struct arena *scratch, void *context);

/*
 * Runs the job on a stack of its own, with signals blocked and errno kept. Its allocations are not
 * counted, and a SIGPIPE or SIGXFSZ that it causes is dropped. Returns false if it could not run.
 */
bool shelter_run(struct process *process, shelter_job_fn *job, void *context);

/* Blocks every signal. Returns false if that is not allowed. */
struct shelter_signals {
	uint64_t blocked, pending;
};

bool shelter_block_signals(struct shelter_signals *before);
void shelter_restore_signals(const struct shelter_signals *before);
