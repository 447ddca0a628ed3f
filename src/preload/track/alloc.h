/*
 * The shared parts of the allocation hooks: the inline code that counts and tags a new block, and
 * the general paths, which handle every size and header layout. hooks/malloc.c has an overview.
 */
#pragma once

#include "preload/backend/layout.h"
#include "preload/backend/resolve.h"
#include "preload/sample/sampler.h"
#include "preload/state/tls.h"
#include "preload/track/light.h"

/*
 * Prevents a tail call. jeprof leaves our frames out of a profile only if the frame of the hook
 * itself, such as malloc, is still on the stack.
 */
static ALWAYS_INLINE void *keep_frame(void *block)
{
	OPAQUE(block);
	return block;
}

/* The block of a header whose size has no other bits. */
static ALWAYS_INLINE amount header_block(const struct header *header)
{
	return arch_one_block(&header->size);
}

/* Each takes the backend's pointer, completes the header there and returns the block. */
void *alloc_tag_after_miss(struct header *header, uintptr_t return_address);
void *alloc_tag_and_sample(struct header *header, uintptr_t return_address);

/*
 * Counts a new block, completes its header and returns the program's pointer. It tries the fast
 * path, and then the cache entry that the return address hints at.
 */
static ALWAYS_INLINE void *alloc_tag(struct header *header, size_t size, uintptr_t return_address)
{
	header->size = size;
	if (!sampler_skips(SAMPLED_HEADERS, size))
		return alloc_tag_and_sample(header, return_address);
	struct bucket_cache *cache = &tls.state->cache;

	if (likely(cache_key_covers(&cache->fast_key, return_address))) {
		if (unlikely(!fast_path_try_alloc(&cache->fast_path, header_block(header)) &&
			     !fast_path_try_new_high(&cache->fast_path, header_block(header))))
			return alloc_tag_after_miss(header, return_address);
		header->tag = cache->fast_key.tag;
		return header + 1;
	}
	const struct cached_bucket *entry =
		cache_follow_hint(cache, cache_caller_hint(cache, return_address));

	if (unlikely(!cache_key_covers(&entry->key, return_address) ||
		     !count_try_alloc(entry->active, header_block(header))))
		return alloc_tag_after_miss(header, return_address);
	header->tag = entry->key.tag;
	return header + 1;
}

/* The same after the backend's realloc of a block without TAG_SPECIAL, whose header was `old`. */
void *alloc_retag(struct header *header, uintptr_t return_address, struct header old);
void *alloc_retag_and_sample(struct header *header, uintptr_t return_address, struct header old);

/* For a block with a handle in the usual header. */
void alloc_free_with_handle(struct header *header);

/*
 * Where malloc and free go for a block that has no usual header and concerns no sample. In light
 * mode these become the backend's own, so that a hook is one test and a jump.
 */
extern struct alloc_next {
	void *(*malloc)(size_t size);
	void (*free)(void *block);
} alloc_next __attribute__((visibility("hidden")));

/* The general paths, for any size and any pointer. They set errno on failure. */
void *alloc_block(struct alloc_request request);
void *alloc_realloc(void *block, struct alloc_request request);
void alloc_free(void *block, int flags);
size_t alloc_usable_size(const void *block);

/* Counts the free of a block that the backend has taken back by itself, given a copy of its header.
 */
void alloc_note_discarded(void *block, struct header header);

/* jemalloc's xallocx and nallocx. */
size_t alloc_resize_in_place(void *block, size_t extra, struct alloc_request request);
size_t alloc_usable_size_for(struct alloc_request request);

/* For a size of 0 or above the hook's limit, and for any size before the backend is resolved. */
void *alloc_other_size(size_t size, bool zeroed, uintptr_t return_address);
