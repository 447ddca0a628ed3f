/*
 * How a thread enters the slow path, and how its record is made, attached and folded at its exit. A
 * thread's record is a struct thread in the ledger, with a private struct thread_state.
 */
#pragma once

#include "preload/state/tls.h"

/*
 * Enters MODE_COUNTING, makes the process's ledger and the thread's record if they are missing, and
 * applies whatever set force_slow_path. The caller leaves with tls_mark_outside. Returns false,
 * with the mode unchanged, if there is no ledger or the thread is already inside the library.
 */
bool enter_ledger(struct actor *actor);

/* Enters and leaves, which makes the ledger and the thread's record if they are missing. */
bool enter_and_leave(void);

/* A record for a thread, or NULL. Between enter_ledger and tls_mark_outside. */
struct thread_state *enter_make_state(struct process *process, ref pool, const char *name);

/*
 * Does the exit fold, and keeps the record for reuse. `ran` is false if the thread never started.
 */
void enter_drop_state(struct thread_state *state, bool ran);

/* The state that goes with a record, or NULL if there is no memory. */
struct thread_state *enter_state_of(struct process *process, const struct thread *thread);

/* Makes the record the calling thread's, until the last round of its key destructors. */
void enter_adopt_state(struct thread_state *state);

/* The caller has entered the ledger, and is about to create a thread. */
void enter_expect_thread(struct thread_state *state);
