/* What the allocator and the kernel say about the process's memory. */
#pragma once

#include "preload/state/process.h"

/* Notes which allocator it is, and warns if it hides the program's calls. Does not call it. */
void allocator_describe(struct process *process);

/* For the constructor: the parts of that which need a call into jemalloc. */
void allocator_introduce(struct process *process);

/*
 * Requests from outside are rate-limited, because mallinfo2 holds the arenas' locks while it walks
 * the free lists.
 */
enum stats_policy {
	STATS_SKIP,
	STATS_RATE_LIMITED,
	STATS_NOW,
	STATS_INSIST, /* only this, or REQUEST_INSIST, asks glibc when that may not be cheap */
};

bool allocator_stats_are_cheap(const struct process *process);

/*
 * Leaves fresh statistics in the ledger, or returns false if another thread is doing so. It waits
 * for the allocator's locks, so it must not run with signals blocked: a garbage collector may have
 * stopped their holder with a signal, and be waiting for this thread to take one too.
 */
bool allocator_stats_refresh(struct process *process, enum stats_policy stats_policy);
