#include "cli/scan/block_index.h"

#include "cli/common/array.h"

/* A larger block may be mostly untouched, so its granules are not listed. */
enum { LISTED_BYTES = 16 << 20 };

void block_index_make(struct block_index *index)
{
	const struct heap *heap = index->heap;

	index->zones = cli_must(calloc(ZONES, sizeof(*index->zones)));
	for (uint32_t block = 0; block < heap->block_count; block++) {
		struct extent extent = heap_extent_of(heap, block);

		for (uint64_t zone = extent.start >> ZONE_BITS; zone << ZONE_BITS < extent.end;
		     zone++)
			if (!index->zones[zone])
				index->zones[zone] =
					cli_must(calloc(ZONE_GRANULES, sizeof(uint32_t)));
		if (extent.end - extent.start > LISTED_BYTES) {
			array_add(index->unlisted, index->unlisted_count, block);
			continue;
		}
		for (uint64_t granule = extent.start >> GRANULE_BITS;
		     granule << GRANULE_BITS < extent.end; granule++) {
			uint32_t *first =
				&index->zones[granule / ZONE_GRANULES][granule % ZONE_GRANULES];

			if (!*first)
				*first = block + 1;
		}
	}
}

uint32_t block_index_find_unlisted(const struct block_index *index, uint64_t address)
{
	size_t low = 0, high = index->unlisted_count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		struct extent extent = heap_extent_of(index->heap, index->unlisted[middle]);

		if (extent_has(extent, address))
			return index->unlisted[middle];
		if (address < extent.start)
			high = middle;
		else
			low = middle + 1;
	}
	return NO_BLOCK;
}

uint32_t block_index_first_after(const struct heap *heap, uint64_t address)
{
	uint32_t low = 0, high = heap->block_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (heap_extent_of(heap, middle).end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

void block_index_release(struct block_index *index)
{
	for (size_t i = 0; i < ZONES; i++)
		free(index->zones[i]);
	free(index->zones);
	free(index->unlisted);
}
