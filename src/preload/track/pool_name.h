/* A thread's pool comes from its name or, if it has none, from its start routine. */
#pragma once

#include "preload/state/process.h"

/* Reads the routine's file the first time. Between enter_ledger and tls_mark_outside. */
ref pool_of_routine(struct process *process, uintptr_t address);

/* The pool of io_thd_3 is io_thd. A name that is only a number stays as it is. */
ref pool_of_name(struct ledger *ledger, const char *name);
