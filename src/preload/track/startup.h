/* Makes the process's ledger on first need, in the program and again in each forked child. */
#pragma once

#include "preload/state/process.h"

/* The process, started if need be. NULL if it has no memory for a ledger, or is just starting. */
struct process *startup_process(void);

/* The same, but a ledger that must be made now gets no file. */
struct process *startup_process_to_finish(void);

/* For a process that could not be started. */
const char *startup_why_uncounted(void);

/* The child's side of fork. */
void startup_after_fork(void);
