/*
 * A mutex that is unlocked when zero and needs no heap. It keeps two summaries or profiles from
 * being written at once. No heap call or mapping waits for one.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
	_Atomic uint32_t is_held;
};

/* These return whether they have taken it. Signals do not make a wait longer. */
bool lock_try(struct lock *lock);
bool lock_take_within(struct lock *lock, int64_t timeout_ns);

void lock_take(struct lock *lock);
void lock_release(struct lock *lock);
