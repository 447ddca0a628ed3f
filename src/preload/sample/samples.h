/*
 * The records of sampled blocks. A block with a header points to its record. The others, which are
 * all in light mode and an interpreter's objects, are found by address. Any thread may call these,
 * and none waits for another. A child of fork inherits the records along with the blocks.
 */
#pragma once

#include "ledger/block_header.h"

/* Returns NULL if there is no memory. */
struct sample *samples_new(void);
void samples_delete(struct sample *sample);

/* For going through all records, from 1 on. Returns NULL after the last. A spare one has no key. */
struct sample *samples_at(uint32_t item);

static ALWAYS_INLINE uint64_t samples_key_of(const void *block)
{
	return ~(uintptr_t)block;
}

enum { FILTER_BITS = 18 };

/* For each hash of an address, how many samples have it. */
extern _Atomic uint8_t samples_filter[1 << FILTER_BITS] __attribute__((visibility("hidden")));

/* Neighbouring blocks share a cache line of the filter, and whole pages still spread over it. */
static ALWAYS_INLINE _Atomic uint8_t *samples_filter_of(const void *block)
{
	enum { SHIFT = 32 - FILTER_BITS, FACTOR = (1 << (SHIFT - 4)) + 7 };

	return &samples_filter[(uint32_t)(uintptr_t)block * FACTOR >> SHIFT];
}

/* A plain load will do, since whoever frees a block has synchronised with its allocation. */
static ALWAYS_INLINE bool samples_may_hold(const void *block)
{
	return unlikely(*(const uint8_t *)samples_filter_of(block));
}

/* Enters a sample under its key. Returns false if there is no memory. */
bool samples_insert(struct sample *sample);

/* Takes the block's sample out, or returns NULL. Call it before another thread can get the address.
 */
struct sample *samples_remove(const void *block);

/* How many samples are found by address. */
uint32_t samples_count(void);
