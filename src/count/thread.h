/*
 * The life of a thread's record: its start, its pool and account, and the exit fold. Only the
 * owner may call, unless a function says otherwise. Any of them may take locks.
 */
#pragma once

#include "ledger/records.h"

/* Anyone. Returns 0 past LIMIT_THREADS or when the ledger is full. */
ref thread_start(struct ledger *ledger, ref pool);

/* Anyone who knows that the thread has not folded. The owner follows at its next call. */
void thread_name_pool(struct ledger *ledger, struct thread *thread, ref pool);
void thread_set_name(struct thread *thread, const char *name);

/* Account 0 is the process's own. */
void thread_choose_account(struct thread *thread, ref account);

/*
 * Answers the alarm: follows a reset, or a new pool or account. Call it before counting on the
 * slow path. If it returns true, buckets that the caller remembers may no longer be active.
 */
bool thread_catch_up(struct ledger *ledger, struct thread *thread);

/* The bucket that now takes the thread's blocks of an event, or 0 if the ledger is full. */
ref thread_bucket(struct ledger *ledger, ref thread, ref event);

/* Closes the thread's total meter and its meter of one event, before a change that passes both. */
void thread_close_meters(struct ledger *ledger, struct thread *thread, ref event);

/*
 * For a ledger with windows_until_second_thread, just before its second thread: makes the marks
 * those of precision 0. Buckets that the caller remembers are no longer active afterwards.
 */
void thread_end_windows(struct ledger *ledger, struct thread *thread);

/* The exit fold. The record must not be used afterwards. `ran` is false if it never started. */
void thread_fold(struct ledger *ledger, ref thread, bool ran);
