#include "preload/track/alloc.h"

#include <errno.h>
#include <string.h>

#include "preload/track/slow_path.h"

enum { MALLOCX_ZERO = 0x40 };

/* How a block lies in what the backend is asked for. */
struct layout {
	size_t offset;
	size_t alignment; /* 0 if malloc's own will do */
	size_t bytes;
};

static struct layout layout_of(struct alloc_request request)
{
	/* An empty block gets a byte, or its address could be that of the next block. */
	size_t size = request.size ? request.size : 1;
	/* Whole pages are jemalloc's size classes, and a header would cost up to a quarter more. */
	bool fills_pages = backend.kind == BACKEND_JEMALLOC &&
			   (size - 1) % PAGE_BYTES >= PAGE_BYTES - HEADER_BYTES;

	if (request.alignment >= PAGE_BYTES)
		return (struct layout){ 0, request.alignment, size };
	if (fills_pages)
		return (struct layout){ 0, PAGE_BYTES, size };
	if (request.alignment > HEADER_BYTES)
		return (struct layout){ request.alignment, request.alignment,
					size + request.alignment };
	return (struct layout){ HEADER_BYTES, 0, size + HEADER_BYTES };
}

static int jemalloc_flags(struct alloc_request request, size_t alignment)
{
	return request.flags | (request.zeroed ? MALLOCX_ZERO : 0) |
	       (alignment ? __builtin_ctzl(alignment) : 0);
}

static void *no_memory(void)
{
	errno = ENOMEM;
	return NULL;
}

static void *backend_alloc(struct alloc_request request, struct layout layout)
{
	void *base = NULL;

	if (backend.kind == BACKEND_JEMALLOC && (request.flags || layout.alignment))
		return backend.mallocx(layout.bytes, jemalloc_flags(request, layout.alignment));
	if (!layout.alignment)
		return request.zeroed ? backend.calloc(1, layout.bytes) :
					backend.malloc(layout.bytes);
	if (backend.posix_memalign(&base, layout.alignment, layout.bytes) != 0)
		return NULL;
	if (!request.zeroed)
		return base;
	/* A zeroing rallocx takes the spare bytes along. */
	return memset(base, 0, backend.usable_size ? backend.usable_size(base) : layout.bytes);
}

static void backend_free(void *base, int flags)
{
	if (flags && backend.kind == BACKEND_JEMALLOC)
		backend.dallocx(base, flags);
	else
		backend.free(base);
}

/* The second level, for any of the thread's sites. Returns NULL if it takes the slow path. */
static ALWAYS_INLINE struct cached_bucket *count_in_cache(struct bucket_cache *cache, amount block,
							  uintptr_t return_address)
{
	struct cached_bucket *entry = cache_by_caller(cache, return_address);

	cache_close_fast_path(cache);
	if (likely(entry && count_try_alloc(entry->active, block)))
		return entry;
	if (!entry || !count_try_new_high(entry->active, block))
		return NULL;
	/* While the heap grows, a pass would be of no use. */
	cache->run = 0;
	return entry;
}

static uint64_t tag_new_block(size_t size, uintptr_t return_address)
{
	struct bucket_cache *cache = &tls.state->cache;

	if (cache_key_covers(&cache->fast_key, return_address) &&
	    fast_path_try_alloc(&cache->fast_path, one_block(size)))
		return cache->fast_key.tag;
	const struct cached_bucket *entry = count_in_cache(cache, one_block(size), return_address);

	return entry ? entry->key.tag : slow_path_alloc(size, return_address);
}

static NOINLINE void *tag_slowly(struct header *header, uintptr_t return_address)
{
	if (tls.mode == MODE_IN_BACKEND)
		return header;
	header->tag = slow_path_alloc(header->size, return_address);
	return header + 1;
}

static NOINLINE void *open_fast_path(struct header *header, const struct cached_bucket *entry)
{
	cache_open_fast_path(&tls.state->cache, entry);
	return header + 1;
}

void *alloc_tag_through_cache(struct header *header, uintptr_t return_address)
{
	struct bucket_cache *cache = &tls.state->cache;
	struct cached_bucket *entry =
		count_in_cache(cache, one_block(header->size), return_address);

	if (unlikely(!entry))
		return tag_slowly(header, return_address);
	header->tag = entry->key.tag;
	return unlikely(cache_extend_run(cache, entry)) ? open_fast_path(header, entry) :
							  header + 1;
}

/* The fast free computes the backend's size from the header, so it suits plain blocks only. */
static uint64_t special_unless_plain(struct alloc_request request, size_t offset)
{
	return offset == HEADER_BYTES && request.size && !request.flags ? 0 : TAG_SPECIAL;
}

/* Returns the block, and its header with all but the tag. Without a header, it is not counted. */
static void *obtain(struct alloc_request request, struct header **header)
{
	*header = NULL;
	backend_ensure();
	if (request.size > MAX_BLOCK_BYTES)
		return no_memory();
	struct layout layout = layout_of(request);
	char *base = backend_alloc(request, layout);

	if (!base || tls.mode == MODE_IN_BACKEND)
		return base ? base : no_memory();
	*header = header_place(base + layout.offset, layout.offset);
	if (!*header) {
		if (process_peek())
			ledger_mark_degraded(process_ledger(process_peek()), DEGRADED_UNCOUNTED);
		return base;
	}
	**header = (struct header){ header_pack(request.size, layout.offset),
				    special_unless_plain(request, layout.offset) };
	return base + layout.offset;
}

void *alloc_block(struct alloc_request request)
{
	struct header *header;
	void *block = obtain(request, &header);

	if (header)
		header->tag |= tag_new_block(request.size, request.return_address);
	return block;
}

/* A special block needs no slow path either, unless it is the loader's, which has no site. */
static void count_release(struct header header)
{
	struct bucket_cache *cache = &tls.state->cache;
	uint64_t tag = header.tag & ~TAG_SPECIAL;
	amount block = one_block(header_size(&header));

	if (cache_fast_path_owns(cache, tag) && fast_path_try_free(&cache->fast_path, block))
		return;
	const struct cached_bucket *entry = cache_by_tag(cache, tag);

	cache_close_fast_path(cache);
	if (!entry || !count_try_free(entry->active, block))
		slow_path_free(header);
}

void alloc_free(void *block, int flags)
{
	if (!block)
		return;
	backend_ensure();
	struct header *header = header_find(block);

	if (!header) {
		backend_free(header_untagged_base(block), flags);
		return;
	}
	count_release(*header);
	header->tag = TAG_FREED;
	backend_free((char *)block - header_offset(header), flags);
}

static size_t usable_size_of(const void *block, const struct header *header)
{
	size_t offset = header ? header_offset(header) : 0;

	if (!backend.usable_size)
		return header ? header_size(header) : 0;
	return backend.usable_size((char *)block - offset) - offset;
}

size_t alloc_usable_size(const void *block)
{
	backend_ensure();
	return block ? usable_size_of(block, header_find(block)) : 0;
}

static void *backend_realloc(void *base, size_t bytes, struct alloc_request request)
{
	int flags =
		jemalloc_flags(request, request.alignment > HEADER_BYTES ? request.alignment : 0);
	void *moved = flags && backend.kind == BACKEND_JEMALLOC ?
			      backend.rallocx(base, bytes, flags) :
			      backend.realloc(base, bytes);

	/* jemalloc leaves errno unset. */
	return moved || !bytes ? moved : no_memory();
}

static void *realloc_by_copy(void *block, struct header *old, struct alloc_request request)
{
	size_t usable = usable_size_of(block, old);
	struct header *header;
	void *moved = obtain(request, &header);

	if (!moved)
		return NULL;
	memcpy(moved, block, usable < request.size ? usable : request.size);
	if (header)
		header->tag |= slow_path_realloc(request.size, request.return_address, *old);
	else
		slow_path_free(*old);
	old->tag = TAG_FREED;
	backend_free((char *)block - header_offset(old), 0);
	return moved;
}

void *alloc_retag(struct header *header, uintptr_t return_address, struct header old)
{
	struct bucket_cache *cache = &tls.state->cache;
	struct cached_bucket *entry =
		cache_by_hint(cache, old.tag) ?
			count_in_cache(cache, one_block(header->size), return_address) :
			NULL;

	if (!entry) {
		header->tag = slow_path_realloc(header->size, return_address, old);
		return header + 1;
	}
	/* The realloc rule: the new block has been counted, and now the old one goes. */
	header->tag = entry->key.tag;
	if (entry->key.tag != old.tag || !count_try_free(entry->active, one_block(old.size)))
		count_release(old);
	else if (cache_extend_run(cache, entry))
		cache_open_fast_path(cache, entry);
	return header + 1;
}

void *alloc_realloc(void *block, struct alloc_request request)
{
	backend_ensure();
	struct header *header = header_find(block);

	if (!header)
		return backend_realloc(header_untagged_base(block), request.size, request);
	if (!request.size) {
		alloc_free(block, request.flags);
		return NULL;
	}
	if (request.size > MAX_BLOCK_BYTES)
		return no_memory();
	if (header_offset(header) != HEADER_BYTES || request.alignment > HEADER_BYTES ||
	    (request.zeroed && backend.kind != BACKEND_JEMALLOC))
		return realloc_by_copy(block, header, request);
	struct header old = *header;

	header->tag = TAG_FREED;
	struct header *moved = backend_realloc(header, request.size + HEADER_BYTES, request);

	if (!moved) {
		header->tag = old.tag;
		return NULL;
	}
	moved->size = request.size;
	alloc_retag(moved, request.return_address, old);
	moved->tag |= special_unless_plain(request, HEADER_BYTES);
	return moved + 1;
}

size_t alloc_resize_in_place(void *block, size_t extra, struct alloc_request request)
{
	struct header *header = header_find(block);
	size_t offset = header ? header_offset(header) : 0;

	if (backend.kind != BACKEND_JEMALLOC || request.size > MAX_BLOCK_BYTES)
		return usable_size_of(block, header);
	size_t usable = backend.xallocx((char *)block - offset, request.size + offset, extra,
					jemalloc_flags(request, request.alignment)) -
			offset;

	if (header && usable >= request.size) {
		size_t size = usable - request.size < extra ? usable : request.size + extra;

		header->tag =
			slow_path_realloc(size, request.return_address, *header) | TAG_SPECIAL;
		header->size = header_pack(size, offset);
	}
	return usable;
}

size_t alloc_usable_size_for(struct alloc_request request)
{
	if (request.size > MAX_BLOCK_BYTES)
		return 0;
	if (backend.kind != BACKEND_JEMALLOC)
		return request.size;
	struct layout layout = layout_of(request);
	size_t usable = backend.nallocx(layout.bytes, jemalloc_flags(request, layout.alignment));

	return usable ? usable - layout.offset : 0;
}
