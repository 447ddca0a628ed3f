/*
 * Counts and samples the blocks that have a header, by the quickest way that applies.
 * hooks/malloc.c has an overview.
 */
#pragma once

#include "preload/backend/table.h"
#include "preload/sample/sampler.h"
#include "preload/track/slow_path.h"

/* The block of a header whose size has no other bits. */
static ALWAYS_INLINE amount header_block(const struct header *header)
{
	return arch_one_block(&header->size);
}

/* Each takes the backend's pointer, completes the header there and returns the block. */
void *blocks_tag_after_miss(struct header *header, uintptr_t return_address);
void *blocks_tag_and_sample(struct header *header, uintptr_t return_address);

/*
 * Counts a new block, completes its header and returns the program's pointer. It tries the fast
 * path, and then the cache entry that the return address hints at.
 */
static ALWAYS_INLINE void *blocks_tag(struct header *header, size_t size, uintptr_t return_address)
{
	header->size = size;
	if (!sampler_skips(SAMPLED_HEADERS, size))
		return blocks_tag_and_sample(header, return_address);
	struct bucket_cache *cache = &tls.state->cache;

	if (likely(cache_key_covers(&cache->fast_key, return_address))) {
		if (unlikely(!fast_path_try_alloc(&cache->fast_path, header_block(header)) &&
			     !fast_path_try_new_high(&cache->fast_path, header_block(header))))
			return blocks_tag_after_miss(header, return_address);
		header->tag = cache->fast_key.tag;
		return header + 1;
	}
	const struct cached_bucket *entry =
		cache_follow_hint(cache, cache_caller_hint(cache, return_address));

	if (unlikely(!cache_key_covers(&entry->key, return_address) ||
		     !count_try_alloc(entry->active, header_block(header))))
		return blocks_tag_after_miss(header, return_address);
	header->tag = entry->key.tag;
	return header + 1;
}

/* The same after the backend's realloc of a block without TAG_SPECIAL, whose header was `old`. */
void *blocks_retag(struct header *header, uintptr_t return_address, struct header old);
void *blocks_retag_and_sample(struct header *header, uintptr_t return_address, struct header old);

/* Frees a block with a handle in the usual header, or returns false with nothing changed. */
bool blocks_free_with_handle(struct header *header);

/* These two are for any header. `special` is TAG_SPECIAL or 0. */
void blocks_complete_header(struct header *header, const struct new_block *new, uint64_t special);
void blocks_count_free(struct header header, bool was_temporary);
