/* Every figure is kept in blocks and in bytes, so the arithmetic works on both at once. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/single_threaded.h>

#include "base/compiler.h"

enum measure { COUNT, BYTES, MEASURES };

/* Indexed by enum measure. +, -, / and the bit operators work on each measure. */
typedef int64_t amount __attribute__((vector_size(16)));

/* An amount that others read while it changes. Each measure is atomic, but the pair is not. */
struct shared_amount {
	_Alignas(16) _Atomic int64_t of[MEASURES];
};

#define NOTHING ((amount){ 0, 0 })

static ALWAYS_INLINE amount one_block(uint64_t bytes)
{
	return (amount){ 1, (int64_t)bytes };
}

/* Positive if either measure is negative, and otherwise 0. */
static ALWAYS_INLINE int amount_signs(amount value)
{
#ifdef __SSE2__
	typedef double doubles __attribute__((vector_size(16)));

	return __builtin_ia32_movmskpd((doubles)value);
#else
	return (value[COUNT] | value[BYTES]) < 0;
#endif
}

static ALWAYS_INLINE bool amount_is_zero(amount value)
{
	return !(value[COUNT] | value[BYTES]);
}

static ALWAYS_INLINE amount amount_negative_part(amount value)
{
	return value & value >> 63;
}

static ALWAYS_INLINE amount amount_min(amount a, amount b)
{
	return b + amount_negative_part(a - b);
}

static ALWAYS_INLINE amount amount_max(amount a, amount b)
{
	return a - amount_negative_part(a - b);
}

/*
 * Counters use relaxed ordering, since readers mostly need only a value that is not torn. They are
 * volatile because compilers will not merge two atomic accesses into one vector access. TSan needs
 * real atomics, so it gets its own version.
 */
typedef volatile amount __attribute__((may_alias)) aliased_amount;

static ALWAYS_INLINE amount amount_load(const struct shared_amount *shared)
{
#ifdef THREAD_SANITIZER
	return (amount){ atomic_load_explicit(&shared->of[COUNT], memory_order_relaxed),
			 atomic_load_explicit(&shared->of[BYTES], memory_order_relaxed) };
#else
	return *(const aliased_amount *)shared;
#endif
}

static ALWAYS_INLINE void amount_store(struct shared_amount *shared, amount value)
{
#ifdef THREAD_SANITIZER
	atomic_store_explicit(&shared->of[COUNT], value[COUNT], memory_order_relaxed);
	atomic_store_explicit(&shared->of[BYTES], value[BYTES], memory_order_relaxed);
#else
	*(aliased_amount *)shared = value;
#endif
}

/* Fences for where the order matters. Neither costs an instruction on x86-64. */
#define acquire_fence() atomic_thread_fence(memory_order_acquire)
#define release_fence() atomic_thread_fence(memory_order_release)

/*
 * The _peek functions are plain loads, which the compiler can fold into another instruction. It may
 * also merge or hoist them, so do not use them in a waiting loop.
 */
static ALWAYS_INLINE int32_t flag_peek(const _Atomic int32_t *flag)
{
#ifdef THREAD_SANITIZER
	return atomic_load_explicit(flag, memory_order_relaxed);
#else
	typedef int32_t __attribute__((may_alias)) plain_flag;

	return *(const plain_flag *)flag;
#endif
}

/* Only the thread that writes the amount may read it this way. */
static ALWAYS_INLINE amount amount_peek(const struct shared_amount *shared)
{
	typedef amount __attribute__((may_alias)) plain_amount;

	return *(const plain_amount *)shared;
}

/* There must be one writer at a time, because the add is not atomic. */
static ALWAYS_INLINE void amount_add(struct shared_amount *shared, amount change)
{
	amount_store(shared, amount_peek(shared) + change);
}

/*
 * The rest is for counters that many threads write. counter_add skips the locked instruction in a
 * process with one thread, so it is not for a counter that a reset from outside writes.
 */

static ALWAYS_INLINE int64_t counter_load(const _Atomic int64_t *counter)
{
	return atomic_load_explicit(counter, memory_order_relaxed);
}

/* Returns the new value. */
static ALWAYS_INLINE int64_t counter_add(_Atomic int64_t *counter, int64_t change)
{
	if (!__libc_single_threaded)
		return atomic_fetch_add(counter, change) + change;
	int64_t value = counter_load(counter) + change;

	atomic_store_explicit(counter, value, memory_order_relaxed);
	return value;
}

/*
 * Returns whether it raised the counter. It is atomic even with one thread, because a reset from
 * another process also writes marks.
 */
static ALWAYS_INLINE bool counter_raise(_Atomic int64_t *counter, int64_t value)
{
	for (int64_t old = atomic_load(counter); old < value;)
		if (atomic_compare_exchange_weak(counter, &old, value))
			return true;
	return false;
}

static ALWAYS_INLINE void counter_lower(_Atomic int64_t *counter, int64_t value)
{
	for (int64_t old = atomic_load(counter); old > value;)
		if (atomic_compare_exchange_weak(counter, &old, value))
			return;
}

static inline void amount_add_atomically(struct shared_amount *shared, amount change)
{
	for (enum measure measure = COUNT; measure < MEASURES; measure++)
		if (change[measure])
			counter_add(&shared->of[measure], change[measure]);
}
