/*
 * Items of one size in private memory, which is mapped as they are first needed and never given
 * back. So a thread may read an item that another has released. No call waits or uses the heap.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/compiler.h"
#include "base/spare_list.h"

enum { POOL_SEGMENTS = 24 };

/* The owner sets the first three fields, and zeroes the rest. */
struct item_pool {
	uint32_t item_bytes;
	uint16_t first_shift; /* segment n has 1 << (first_shift + n) items */
	bool is_wiped_on_fork;
	_Atomic uint32_t count;
	struct spare_list spare;
	char *_Atomic segments[POOL_SEGMENTS];
};

static ALWAYS_INLINE unsigned pool_segment_of(const struct item_pool *pool, uint32_t item)
{
	return 31U - (unsigned)__builtin_clz(((item - 1) >> pool->first_shift) + 1);
}

/* Items count from 1. Returns NULL if the item's memory has not been mapped. */
static ALWAYS_INLINE void *pool_at(const struct item_pool *pool, uint32_t item)
{
	unsigned segment = pool_segment_of(pool, item);
	size_t before = ((size_t)1 << segment) - 1;
	char *start = atomic_load_explicit(&pool->segments[segment], memory_order_acquire);

	return start ? start + (item - 1 - (before << pool->first_shift)) * pool->item_bytes : NULL;
}

/* The same, but it maps the memory if need be. Returns NULL if that fails. */
void *pool_map(struct item_pool *pool, uint32_t item);

/* Returns 0 if there is no memory. An item's first word is lost while it is spare. */
uint32_t pool_take(struct item_pool *pool);
void pool_give(struct item_pool *pool, uint32_t item);
