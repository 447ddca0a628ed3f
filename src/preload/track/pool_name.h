/* The pool of a thread that has no name: its start routine. */
#pragma once

#include "preload/state/process.h"

/* Reads the routine's file the first time. Between caller_enter and caller_leave. */
ref routine_pool(struct process *process, uintptr_t address);

/* After dlclose. */
void routine_forget_all(struct process *process);
