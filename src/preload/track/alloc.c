#include "preload/track/alloc.h"

#include <errno.h>

#include "preload/track/enter.h"
#include "preload/track/mappings.h"
#include "preload/track/slow_path.h"

static void *no_memory(void)
{
	errno = ENOMEM;
	return NULL;
}

/*
 * Counts an allocation in any bucket of the thread's cache, even if it sets a new high mark.
 * Returns NULL, with nothing counted, if the slow path is needed.
 */
static ALWAYS_INLINE struct cached_bucket *count_in_cache(amount block, uintptr_t return_address)
{
	struct thread_state *state = tls.state;
	struct cached_bucket *entry = cache_by_caller(&state->cache, return_address);

	if (unlikely(!entry || tls.mode != MODE_OUTSIDE))
		return NULL;
	cache_close_fast_path(&state->cache);
	if (!count_try_new_high(entry->active, block))
		return NULL;
	if (unlikely(state->ledger->windows_until_second_thread))
		count_note_single_thread_peak(state->ledger, state->thread);
	return entry;
}

static uint64_t tag_new_block(size_t size, uintptr_t return_address)
{
	struct bucket_cache *cache = &tls.state->cache;

	if (cache_key_covers(&cache->fast_key, return_address) &&
	    fast_path_try_alloc(&cache->fast_path, one_block(size)))
		return cache->fast_key.tag;
	const struct cached_bucket *entry = count_in_cache(one_block(size), return_address);

	return entry ? entry->key.tag : slow_path_alloc(size, return_address);
}

static NOINLINE void *tag_in_slow_path(struct header *header, uintptr_t return_address)
{
	if (tls.mode == MODE_IN_BACKEND)
		return header;
	header->tag = slow_path_alloc(header->size, return_address);
	return header + 1;
}

void *alloc_tag_after_miss(struct header *header, uintptr_t return_address)
{
	const struct cached_bucket *entry = count_in_cache(one_block(header->size), return_address);

	if (unlikely(!entry))
		return tag_in_slow_path(header, return_address);
	header->tag = entry->key.tag;
	return header + 1;
}

static ALWAYS_INLINE struct sample *sample_if_due(size_t size, uintptr_t return_address)
{
	return sampler_skips(sample_bytes_of(size)) ? NULL : slow_path_sample(size, return_address);
}

/*
 * The tag is written in one store, because over some allocators a free of the next block reads it.
 */
static ALWAYS_INLINE void complete_header(struct header *header, uint64_t tag,
					  const struct sample *sample)
{
	if (sample)
		header_set_sample(header, sample);
	header->tag = sample ? tag | TAG_SPECIAL : tag;
}

void *alloc_tag_and_sample(struct header *header, uintptr_t return_address)
{
	struct sample *sample = slow_path_sample(header->size, return_address);

	if (tls.mode == MODE_IN_BACKEND)
		return header;
	complete_header(header, tag_new_block(header->size, return_address), sample);
	return header + 1;
}

static void note_lack_of_header(void)
{
	if (process_peek() && backend.header_place == HEADER_BEFORE)
		ledger_mark_degraded(process_ledger(process_peek()), DEGRADED_UNCOUNTED);
}

/*
 * Returns TAG_SPECIAL unless the inline code in the hooks can free the block. That code assumes a
 * 16-byte header right before the block, passes no flags, and records no address range.
 */
static uint64_t special_bit(const struct header *header, struct alloc_request request)
{
	bool is_plain = header->size == request.size && request.size - 1 < LARGE_BLOCK_BYTES - 1 &&
			!request.flags;

	return is_plain ? 0 : TAG_SPECIAL;
}

static ALWAYS_INLINE void add_range_if_large(const void *block, const struct header *header)
{
	if (unlikely(header_size(header) >= LARGE_BLOCK_BYTES))
		mappings_add_block(block, header_offset(header), header_size(header));
}

static ALWAYS_INLINE void remove_range_if_large(const void *block, const struct header *header)
{
	if (unlikely(header_size(header) >= LARGE_BLOCK_BYTES))
		mappings_remove_block(block, header_offset(header), header_size(header));
}

void *alloc_block(struct alloc_request request)
{
	backend_ensure();
	if (request.size > MAX_BLOCK_BYTES)
		return no_memory();
	bool wants_header = tls.mode != MODE_IN_BACKEND;
	struct placed_block new = layout_alloc(request, wants_header);

	if (new.header) {
		struct sample *sample = sample_if_due(request.size, request.return_address);
		uint64_t tag = tag_new_block(request.size, request.return_address);

		complete_header(new.header, tag | special_bit(new.header, request), sample);
		add_range_if_large(new.block, new.header);
	} else if (new.block && wants_header) {
		note_lack_of_header();
	}
	return new.block;
}

void *alloc_other_size(size_t size, bool zeroed, uintptr_t return_address)
{
	if (zeroed || !layout_is_plain(size))
		return alloc_block((struct alloc_request){
			.size = size, .zeroed = zeroed, .return_address = return_address });
	struct header *header = backend.malloc(size + HEADER_BYTES);

	return header ? alloc_tag(header, size, return_address) : NULL;
}

/*
 * Counts a free through the cache if it can, even for a block with TAG_SPECIAL. The dynamic
 * loader's blocks always reach the slow path, because their bucket is never cached.
 */
static void count_free_in_bucket(struct header header)
{
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t tag = header.tag & ~TAG_SPECIAL;
	amount block = one_block(header_size(&header));

	if (cache->fast_key.tag_key == cache_tag_key(tag) &&
	    fast_path_try_free(&cache->fast_path, block))
		return;
	const struct cached_bucket *entry =
		tls.mode == MODE_OUTSIDE ? cache_by_tag(cache, tag) : NULL;

	if (entry)
		cache_close_fast_path(cache);
	if (!entry || !count_try_free(entry->active, block))
		slow_path_free(header);
}

static void count_free_and_sample(struct header header)
{
	struct header plain = { header_size(&header), header.tag };

	if (header_sample(&header)) {
		/* This may be the first call of a forked child. */
		if (unlikely(!process_peek()))
			enter_and_leave();
		sampler_release(&header);
	}
	count_free_in_bucket(plain);
}

void alloc_free(void *block, int flags)
{
	if (!block)
		return;
	backend_ensure();
	struct header *header = header_find(block);

	if (header) {
		remove_range_if_large(block, header);
		count_free_and_sample(*header);
	}
	layout_free(block, header, flags);
}

/* It tests first, so that threads do not keep writing to one cache line. */
static void note_usable_size_is_known(void)
{
	if (unlikely(!block_guide.knows_usable_sizes))
		block_guide.knows_usable_sizes = true;
}

size_t alloc_usable_size(const void *block)
{
	note_usable_size_is_known();
	backend_ensure();
	return block ? layout_usable_size(block, header_find(block)) : 0;
}

/* Counts a realloc, and returns the new block's tag. */
static ALWAYS_INLINE uint64_t tag_resized_block(size_t size, uintptr_t return_address,
						struct header old)
{
	const struct ledger *ledger = tls.state->ledger;
	const struct bucket_cache *cache = &tls.state->cache;

	/* The sampler may just have opened the fast path, and count_in_cache would close it. */
	if (cache_try_realloc(cache, old.tag & ~TAG_SPECIAL, return_address, size,
			      header_size(&old)))
		return cache->fast_key.tag;
	if (!ledger)
		return slow_path_realloc(size, return_address, old);
	int64_t peak_bytes = ledger->single_thread_peak_bytes;
	const struct cached_bucket *entry = count_in_cache(one_block(size), return_address);

	if (!entry)
		return slow_path_realloc(size, return_address, old);
	if (ledger->single_thread_peak_bytes > peak_bytes)
		ledger->view.header->high_realloc_bytes = (int64_t)header_size(&old);
	/* A realloc counts the new block first, and only then frees the old one. */
	uint64_t tag = entry->key.tag;

	if (tag != old.tag || !count_try_free(entry->active, one_block(old.size)))
		count_free_in_bucket(old);
	return tag;
}

void *alloc_retag(struct header *header, uintptr_t return_address, struct header old)
{
	header->tag = tag_resized_block(header->size, return_address, old);
	return header + 1;
}

void *alloc_retag_and_sample(struct header *header, uintptr_t return_address, struct header old)
{
	struct sample *sample = slow_path_sample(header->size, return_address);

	complete_header(header, tag_resized_block(header->size, return_address, old), sample);
	return header + 1;
}

/*
 * Counts any realloc, and completes the new header. The new sample is added before the old one is
 * removed, in the same order as the blocks.
 */
static void count_resize(struct header *header, uint64_t special, uintptr_t return_address,
			 struct header old)
{
	size_t size = header_size(header);
	struct sample *sample = sample_if_due(size, return_address);

	complete_header(header, tag_resized_block(size, return_address, old) | special, sample);
	if (header_sample(&old))
		sampler_release(&old);
}

/* Allocators differ in what realloc(block, 0) does, and jemalloc has an option for it. */
static void *realloc_to_nothing(void *block, struct header *header, struct alloc_request request)
{
	count_free_and_sample(*header);
	header->tag = TAG_FREED;
	void *empty = backend.realloc((char *)block - header_offset(header), 0);

	if (!empty)
		return NULL;
	backend.free(empty);
	return alloc_block(request);
}

void *alloc_realloc(void *block, struct alloc_request request)
{
	backend_ensure();
	struct header *header = header_find(block);

	if (!header)
		return layout_realloc_base(header_untagged_base(block), request.size, request);
	if (request.size > MAX_BLOCK_BYTES)
		return no_memory();
	remove_range_if_large(block, header);
	if (!request.size)
		return realloc_to_nothing(block, header, request);
	struct header old = *header;
	struct placed_block new = layout_realloc(block, header, request);

	if (new.header) {
		count_resize(new.header, special_bit(new.header, request), request.return_address,
			     old);
		add_range_if_large(new.block, new.header);
	} else if (new.block) {
		count_free_and_sample(old);
		note_lack_of_header();
	} else {
		add_range_if_large(block, header);
	}
	return new.block;
}

size_t alloc_resize_in_place(void *block, size_t extra, struct alloc_request request)
{
	struct header *header = header_find(block);

	note_usable_size_is_known();
	if (backend.kind != BACKEND_JEMALLOC || request.size > MAX_BLOCK_BYTES)
		return layout_usable_size(block, header);
	size_t usable = layout_resize_in_place(block, header, extra, request);

	if (header && usable >= request.size) {
		size_t size = usable - request.size < extra ? usable : request.size + extra;
		struct header old = *header;

		remove_range_if_large(block, header);
		header->size = header_pack(size, header_offset(&old));
		count_resize(header, TAG_SPECIAL, request.return_address, old);
		add_range_if_large(block, header);
	}
	return usable;
}

size_t alloc_usable_size_for(struct alloc_request request)
{
	note_usable_size_is_known();
	return request.size > MAX_BLOCK_BYTES ? 0 : layout_usable_size_for(request);
}
