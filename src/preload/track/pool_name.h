/* A thread that has no name is in a pool that is named after its start routine. */
#pragma once

#include "preload/state/process.h"

/* Reads the routine's file the first time. Between enter_ledger and tls_mark_outside. */
ref pool_of_routine(struct process *process, uintptr_t address);

/* After dlclose. */
void pool_forget_routines(struct process *process);
