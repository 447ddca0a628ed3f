#include "base/lock.h"

#include <linux/futex.h>

#include "base/os.h"

bool lock_try(struct lock *lock)
{
	return !atomic_load_explicit(&lock->is_held, memory_order_relaxed) &&
	       !atomic_exchange(&lock->is_held, true);
}

/* A waiter polls, because a seccomp filter may forbid the holder to wake it. */
bool lock_take_within(struct lock *lock, int64_t timeout_ns)
{
	enum { SLEEP_NS = 1000000 };
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE);

	while (!lock_try(lock)) {
		if (os_clock_ns(CLOCK_MONOTONIC_COARSE) - start_ns >= timeout_ns)
			return false;
		os_call(SYS_futex, &lock->is_held, FUTEX_WAIT_PRIVATE, true,
			&(struct timespec){ .tv_nsec = SLEEP_NS });
	}
	return true;
}

void lock_take(struct lock *lock)
{
	lock_take_within(lock, INT64_MAX);
}

void lock_release(struct lock *lock)
{
	atomic_store_explicit(&lock->is_held, false, memory_order_release);
}
