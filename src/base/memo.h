/*
 * An entry of a cache that all threads share without a lock. It is valid if check == key ^ value,
 * so one that two threads wrote at once is a miss. Keys must be spread over all 64 bits.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

struct memo {
	_Alignas(16) _Atomic uint64_t check;
	_Atomic uint64_t value;
};

/* Adds a word to a hash. */
static ALWAYS_INLINE uint64_t hash_add(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static ALWAYS_INLINE bool memo_get(const struct memo *memo, uint64_t key, uint64_t *value)
{
	*value = atomic_load_explicit(&memo->value, memory_order_acquire);
	return atomic_load_explicit(&memo->check, memory_order_relaxed) == (key ^ *value);
}

static ALWAYS_INLINE void memo_set(struct memo *memo, uint64_t key, uint64_t value)
{
	atomic_store_explicit(&memo->value, value, memory_order_release);
	atomic_store_explicit(&memo->check, key ^ value, memory_order_relaxed);
}

/* A cache whose entries in use grow with its misses, so that a short program touches few pages. */
struct memo_table {
	_Atomic uint64_t mask, misses;
};

static ALWAYS_INLINE struct memo *memo_table_entry(const struct memo_table *table,
						   struct memo *entries, uint64_t index)
{
	return &entries[index & atomic_load_explicit(&table->mask, memory_order_relaxed)];
}

/* Call it before an entry is set. `most` is a power of two. */
static inline void memo_table_note_miss(struct memo_table *table, uint64_t most)
{
	enum { FIRST_MASK = 127 };
	uint64_t mask = atomic_load_explicit(&table->mask, memory_order_relaxed);

	if (mask < most - 1 &&
	    (!mask ||
	     atomic_fetch_add_explicit(&table->misses, 1, memory_order_relaxed) > mask / 2))
		atomic_compare_exchange_strong(&table->mask, &mask,
					       (mask ? 8 * mask + 7 : FIRST_MASK) & (most - 1));
}
