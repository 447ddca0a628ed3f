/*
 * Starts a thread's record, changes its pool and account, and ends it. The exit fold is that last
 * step, which turns the thread's live blocks into orphans. Only the owner may call these, unless a
 * function says otherwise.
 */
#pragma once

#include "ledger/records.h"

/* Any thread may call it. Returns 0 past LIMIT_THREADS or when the ledger is full. */
ref thread_start(struct ledger *ledger, ref pool);

/* Any thread may call these before the exit fold. A new pool applies from the next call. */
void thread_name_pool(struct ledger *ledger, struct thread *thread, ref pool);
void thread_set_name(struct thread *thread, const char *name);

/* Account 0 is the process's own. */
void thread_choose_account(struct thread *thread, ref account);

/*
 * Clears force_slow_path, and applies a reset or a new pool or account. Call it before counting on
 * the slow path. If it returns true, the caller's cached buckets may no longer be active.
 */
bool thread_catch_up(struct ledger *ledger, struct thread *thread);

/* The bucket that now takes the thread's blocks of an event, or 0 if the ledger is full. */
ref thread_bucket(struct ledger *ledger, ref thread, ref event);

/* Closes the thread's total meter and that of one event, before a change that bypasses them. */
void thread_close_meters(struct ledger *ledger, struct thread *thread, ref event);

/*
 * Makes the change that at_second_thread asks for, just before that thread starts. The caller's
 * cached buckets are no longer active afterwards.
 */
void thread_expect_second(struct ledger *ledger, struct thread *thread);

/* The exit fold. The record must not be used afterwards. `ran` is false if it never started. */
void thread_fold(struct ledger *ledger, ref thread, bool ran);
