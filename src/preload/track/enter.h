/* A thread's way into the slow path, and the life of its record from first use to exit. */
#pragma once

#include "preload/state/tls.h"

/*
 * Starts the process's ledger and the thread's record if need be, and answers the alarm. Returns
 * false, and needs no tls_mark_outside, if there is no ledger or the thread is inside already.
 */
bool enter_ledger(struct actor *actor);

/* Enters and leaves, which makes the ledger and the thread's record if they are missing. */
bool enter_and_leave(void);

/* A record for a thread, or NULL. Between enter_ledger and tls_mark_outside. */
struct thread_state *enter_make_state(struct process *process, ref pool, const char *name);

/* Folds a record and takes it back. `ran` is false if its thread could not be created. */
void enter_drop_state(struct process *process, struct thread_state *state, bool ran);

/* Makes the record the calling thread's, until the last round of its key destructors. */
void enter_adopt_state(struct thread_state *state);

/* For a thread that has entered the ledger, and is about to create another. */
void enter_expect_thread(struct thread_state *state);
