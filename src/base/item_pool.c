#include "base/item_pool.h"

#include "base/os.h"

void *pool_map(struct item_pool *pool, uint32_t item)
{
	unsigned segment = pool_segment_of(pool, item);

	if (segment >= POOL_SEGMENTS ||
	    !os_map_once((void *_Atomic *)&pool->segments[segment],
			 (size_t)pool->item_bytes << (pool->first_shift + segment),
			 pool->is_wiped_on_fork))
		return NULL;
	return pool_at(pool, item);
}

static _Atomic uint32_t *link_of(const void *pool, uint32_t item)
{
	return pool_at(pool, item);
}

uint32_t pool_take(struct item_pool *pool)
{
	uint32_t item = spare_take(&pool->spare, link_of, pool);

	for (uint32_t count = pool->count; !item && pool_map(pool, count + 1);)
		if (atomic_compare_exchange_weak(&pool->count, &count, count + 1))
			item = count + 1;
	return item;
}

void pool_give(struct item_pool *pool, uint32_t item)
{
	spare_give(&pool->spare, item, link_of(pool, item));
}
