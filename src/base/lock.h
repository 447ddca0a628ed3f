/*
 * A mutex that is unlocked when zero and needs no heap. Waiters sleep, and a real-time waiter lends
 * its priority to the holder. It is not recursive: never take one in a signal handler that may have
 * interrupted its holder.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
	_Atomic uint32_t holder; /* 0, or a thread id as in a priority-inheritance futex */
	_Atomic uint32_t has_sleepers;
};

void lock_take(struct lock *lock);

/* These return whether they have taken it. */
bool lock_try(struct lock *lock);
bool lock_take_within(struct lock *lock, int64_t timeout_ns);

void lock_release(struct lock *lock);
