/*
 * Requests to the program. The command never signals it or writes a thread's counters. It posts a
 * request in the ledger instead, and the next thread that allocates serves it. No lock is taken.
 */
#pragma once

#include "ledger/view.h"

/* Served in this order, so a flush that is posted with "off" still has something to write. */
enum request {
	REQUEST_PROFILE_ON = 1 << 0,
	REQUEST_ALLOCATOR_STATS = 1 << 1,
	REQUEST_PROFILE_FLUSH = 1 << 2,
	REQUEST_PROFILE_OFF = 1 << 3,
	REQUEST_THRESHOLD = 1 << 4,   /* from the program itself */
	REQUEST_FINISH_DUMP = 1 << 5, /* what a signal handler could not safely do */
	/* With REQUEST_ALLOCATOR_STATS: ask glibc even if that may stall the program. */
	REQUEST_INSIST = 1 << 6,
};

/* The answer to a profile request is a NOTE_ANSWER of this name: "" or why it failed. */
#define ANSWER_PROFILE "profile"

static inline void request_slow_path(struct thread *thread)
{
	thread->force_slow_path = -1;
}

/* Sends every thread's next call down the slow path. The view must be writable. */
void request_slow_path_of_all(const struct ledger_view *view);

/* "On" withdraws a pending "off", and the other way round. The view must be writable. */
void request_post(const struct ledger_view *view, unsigned requests);

/* Whether any of them is waiting or being served. */
bool request_is_pending(const struct ledger_view *view, unsigned requests);

/*
 * For the program. Returns those of `wanted` that were pending, to be given to request_finish. Only
 * one thread at a time may want a given request.
 */
unsigned request_take(const struct ledger_view *view, unsigned wanted);
void request_finish(const struct ledger_view *view, unsigned requests);
