#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>

#include "base/os.h"
#include "base/signal_deferral.h"

/* Every sleep has a timeout, because a seccomp filter may forbid the holder to wake us. */
enum { FIRST_SLEEP_NS = 100000, LATER_SLEEP_NS = 10000000 };

/* After so long a wait the holder has probably been stopped. */
enum { LONGEST_WAIT_WITHOUT_SIGNALS_NS = 100000000 };

/* If the thread's id is not known, this returns one that no thread has. */
static uint32_t own_id(void)
{
	return os_thread_id() > 0 ? (uint32_t)os_thread_id() : FUTEX_TID_MASK;
}

bool lock_try(struct lock *lock)
{
	uint32_t unlocked = 0;

	return atomic_compare_exchange_strong(&lock->holder, &unlocked, own_id());
}

/*
 * The kernel passes a priority-inheritance futex to its waiters in turn, which makes ordinary
 * threads form a convoy under load. So only real-time threads wait in this way, and only while no
 * seccomp filter could keep the holder from unlocking.
 */
static bool take_with_priority_inheritance(struct lock *lock)
{
	long policy = os_guard ? -1 : os_call(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK;

	if (policy != SCHED_FIFO && policy != SCHED_RR && policy != SCHED_DEADLINE)
		return false;
	int64_t end_ns = os_clock_ns(CLOCK_REALTIME) + LATER_SLEEP_NS;
	struct timespec end = { end_ns / NS_PER_SECOND, end_ns % NS_PER_SECOND };

	return os_call(SYS_futex, &lock->holder, FUTEX_LOCK_PI_PRIVATE, 0, &end) == 0 &&
	       atomic_load(&lock->holder);
}

/* Only sleeps that time out count, so it keeps waiting while the lock is changing hands. */
bool lock_take_within(struct lock *lock, int64_t timeout_ns)
{
	int64_t waited_ns = 0;

	for (struct timespec sleep = { 0, FIRST_SLEEP_NS }; waited_ns < timeout_ns;) {
		lock->has_sleepers = true;
		if (lock_try(lock))
			return true;
		if (os_call(SYS_futex, &lock->has_sleepers, FUTEX_WAIT_PRIVATE, true, &sleep) !=
		    -ETIMEDOUT)
			continue;
		if (take_with_priority_inheritance(lock))
			return true;
		waited_ns += sleep.tv_nsec;
		if (waited_ns > LONGEST_WAIT_WITHOUT_SIGNALS_NS)
			signal_deferral_end_early();
		sleep.tv_nsec = LATER_SLEEP_NS;
	}
	return false;
}

void lock_take(struct lock *lock)
{
	if (!lock_try(lock))
		lock_take_within(lock, INT64_MAX);
}

void lock_release(struct lock *lock)
{
	uint32_t held = atomic_load_explicit(&lock->holder, memory_order_relaxed) & FUTEX_TID_MASK;

	/* The exchange fails if the kernel has marked the lock as having a real-time waiter. */
	if (!atomic_compare_exchange_strong(&lock->holder, &held, 0) &&
	    os_call(SYS_futex, &lock->holder, FUTEX_UNLOCK_PI_PRIVATE) < 0)
		lock->holder = 0;
	if (lock->has_sleepers && atomic_exchange(&lock->has_sleepers, false))
		os_call(SYS_futex, &lock->has_sleepers, FUTEX_WAKE_PRIVATE, 1);
}
