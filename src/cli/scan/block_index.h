/* Finds the block that an address lies in. */
#pragma once

#include "cli/scan/heap.h"

enum {
	GRANULE_BITS = 10,
	ZONE_BITS = 30,
	ZONES = 1 << (ADDRESS_BITS - ZONE_BITS),
	ZONE_GRANULES = 1 << (ZONE_BITS - GRANULE_BITS),
};

struct block_index {
	const struct heap *heap;
	/* For each KiB of addresses: 1 + the first block that reaches into it, or 0. */
	uint32_t **zones;
	uint32_t *unlisted;
	size_t unlisted_count;
};

/* The index must have its heap, and nothing else. */
void block_index_make(struct block_index *index);
void block_index_release(struct block_index *index);

/* The first block that ends after the address, or the count of blocks. */
uint32_t block_index_first_after(const struct heap *heap, uint64_t address);

uint32_t block_index_find_unlisted(const struct block_index *index, uint64_t address);

static ALWAYS_INLINE bool block_index_is_near(const struct block_index *index, uint64_t address)
{
	return index->zones[address >> ZONE_BITS];
}

static ALWAYS_INLINE const uint32_t *block_index_granule(const struct block_index *index,
							 uint64_t address)
{
	return &index->zones[address >> ZONE_BITS][(address >> GRANULE_BITS) % ZONE_GRANULES];
}

static ALWAYS_INLINE uint32_t block_index_find(const struct block_index *index, uint64_t address)
{
	if (!block_index_is_near(index, address))
		return NO_BLOCK;
	uint32_t block = *block_index_granule(index, address);

	if (block--) {
		while (index->heap->blocks[block + 1].start <= address)
			block++;
		if (extent_has(heap_extent_of(index->heap, block), address))
			return block;
	}
	return block_index_find_unlisted(index, address);
}
