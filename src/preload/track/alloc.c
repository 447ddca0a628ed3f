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

static struct layout layout_of(struct heap_order order)
{
	/* An empty block gets a byte, or its address could be that of the next block. */
	size_t size = order.size ? order.size : 1;
	/* Whole pages are jemalloc's size classes, and a header would cost up to a quarter more. */
	bool fills_pages = backend.kind == BACKEND_JEMALLOC &&
			   (size - 1) % PAGE_BYTES >= PAGE_BYTES - HEADER_BYTES;

	if (order.alignment >= PAGE_BYTES)
		return (struct layout){ 0, order.alignment, size };
	if (fills_pages)
		return (struct layout){ 0, PAGE_BYTES, size };
	if (order.alignment > HEADER_BYTES)
		return (struct layout){ order.alignment, order.alignment, size + order.alignment };
	return (struct layout){ HEADER_BYTES, 0, size + HEADER_BYTES };
}

static int jemalloc_flags(struct heap_order order, size_t alignment)
{
	return order.flags | (order.zeroed ? MALLOCX_ZERO : 0) |
	       (alignment ? __builtin_ctzl(alignment) : 0);
}

static void *no_memory(void)
{
	errno = ENOMEM;
	return NULL;
}

static void *backend_alloc(struct heap_order order, struct layout layout)
{
	void *base = NULL;

	if (backend.kind == BACKEND_JEMALLOC && (order.flags || layout.alignment))
		return backend.mallocx(layout.bytes, jemalloc_flags(order, layout.alignment));
	if (!layout.alignment)
		return order.zeroed ? backend.calloc(1, layout.bytes) :
				      backend.malloc(layout.bytes);
	if (backend.posix_memalign(&base, layout.alignment, layout.bytes) != 0)
		return NULL;
	if (!order.zeroed)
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
static ALWAYS_INLINE struct site *count_at_site(struct sites *sites, amount block,
						uintptr_t return_address)
{
	struct site *site = sites_by_caller(sites, return_address);

	sites_close_pass(sites);
	if (likely(site && count_try_alloc(site->active, block)))
		return site;
	if (!site || !count_try_new_high(site->active, block))
		return NULL;
	/* While the heap grows, a pass would be of no use. */
	sites->run = 0;
	return site;
}

static uint64_t tag_new_block(size_t size, uintptr_t return_address)
{
	struct sites *sites = &caller.local->sites;

	if (site_serves(&sites->pass_key, return_address) &&
	    pass_try_alloc(&sites->pass, one_block(size)))
		return sites->pass_key.tag;
	const struct site *site = count_at_site(sites, one_block(size), return_address);

	return site ? site->key.tag : track_alloc(size, return_address);
}

static NOINLINE void *tag_slowly(struct header *header, uintptr_t return_address)
{
	if (caller.mode == CALLER_PASSING)
		return header;
	header->tag = track_alloc(header->size, return_address);
	return header + 1;
}

static NOINLINE void *open_pass(struct header *header, const struct site *site)
{
	sites_open_pass(&caller.local->sites, site);
	return header + 1;
}

void *heap_tag_without_pass(struct header *header, uintptr_t return_address)
{
	struct sites *sites = &caller.local->sites;
	struct site *site = count_at_site(sites, one_block(header->size), return_address);

	if (unlikely(!site))
		return tag_slowly(header, return_address);
	header->tag = site->key.tag;
	return unlikely(sites_extend_run(sites, site)) ? open_pass(header, site) : header + 1;
}

/* The fast free computes the backend's size from the header, so it suits plain blocks only. */
static uint64_t special_unless_plain(struct heap_order order, size_t offset)
{
	return offset == HEADER_BYTES && order.size && !order.flags ? 0 : TAG_SPECIAL;
}

/* Returns the block, and its header with all but the tag. Without a header, it is not counted. */
static void *obtain(struct heap_order order, struct header **header)
{
	*header = NULL;
	backend_ensure();
	if (order.size > MAX_BLOCK_BYTES)
		return no_memory();
	struct layout layout = layout_of(order);
	char *base = backend_alloc(order, layout);

	if (!base || caller.mode == CALLER_PASSING)
		return base ? base : no_memory();
	*header = block_place_header(base + layout.offset, layout.offset);
	if (!*header) {
		if (process_peek())
			ledger_report_trouble(process_ledger(process_peek()), TROUBLE_UNCOUNTED);
		return base;
	}
	**header = (struct header){ header_pack(order.size, layout.offset),
				    special_unless_plain(order, layout.offset) };
	return base + layout.offset;
}

void *heap_alloc(struct heap_order order)
{
	struct header *header;
	void *block = obtain(order, &header);

	if (header)
		header->tag |= tag_new_block(order.size, order.return_address);
	return block;
}

/* A special block needs no slow path either, unless it is the loader's, which has no site. */
static void count_release(struct header header)
{
	struct sites *sites = &caller.local->sites;
	uint64_t tag = header.tag & ~TAG_SPECIAL;
	amount block = one_block(header_size(&header));

	if (sites_pass_owns(sites, tag) && pass_try_free(&sites->pass, block))
		return;
	const struct site *site = sites_by_tag(sites, tag);

	sites_close_pass(sites);
	if (!site || !count_try_free(site->active, block))
		track_free(header);
}

void heap_free(void *block, int flags)
{
	if (!block)
		return;
	backend_ensure();
	struct header *header = block_header(block);

	if (!header) {
		backend_free(block_untagged_base(block), flags);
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

size_t heap_usable_size(const void *block)
{
	backend_ensure();
	return block ? usable_size_of(block, block_header(block)) : 0;
}

static void *backend_realloc(void *base, size_t bytes, struct heap_order order)
{
	int flags = jemalloc_flags(order, order.alignment > HEADER_BYTES ? order.alignment : 0);
	void *moved = flags && backend.kind == BACKEND_JEMALLOC ?
			      backend.rallocx(base, bytes, flags) :
			      backend.realloc(base, bytes);

	/* jemalloc leaves errno unset. */
	return moved || !bytes ? moved : no_memory();
}

static void *realloc_by_copy(void *block, struct header *old, struct heap_order order)
{
	size_t usable = usable_size_of(block, old);
	struct header *header;
	void *moved = obtain(order, &header);

	if (!moved)
		return NULL;
	memcpy(moved, block, usable < order.size ? usable : order.size);
	if (header)
		header->tag |= track_realloc(order.size, order.return_address, *old);
	else
		track_free(*old);
	old->tag = TAG_FREED;
	backend_free((char *)block - header_offset(old), 0);
	return moved;
}

void *heap_retag(struct header *header, uintptr_t return_address, struct header old)
{
	struct sites *sites = &caller.local->sites;
	struct site *site = sites_by_hint(sites, old.tag) ?
				    count_at_site(sites, one_block(header->size), return_address) :
				    NULL;

	if (!site) {
		header->tag = track_realloc(header->size, return_address, old);
		return header + 1;
	}
	/* The realloc rule: the new block has been counted, and now the old one goes. */
	header->tag = site->key.tag;
	if (site->key.tag != old.tag || !count_try_free(site->active, one_block(old.size)))
		count_release(old);
	else if (sites_extend_run(sites, site))
		sites_open_pass(sites, site);
	return header + 1;
}

void *heap_realloc(void *block, struct heap_order order)
{
	backend_ensure();
	struct header *header = block_header(block);

	if (!header)
		return backend_realloc(block_untagged_base(block), order.size, order);
	if (!order.size) {
		heap_free(block, order.flags);
		return NULL;
	}
	if (order.size > MAX_BLOCK_BYTES)
		return no_memory();
	if (header_offset(header) != HEADER_BYTES || order.alignment > HEADER_BYTES ||
	    (order.zeroed && backend.kind != BACKEND_JEMALLOC))
		return realloc_by_copy(block, header, order);
	struct header old = *header;

	header->tag = TAG_FREED;
	struct header *moved = backend_realloc(header, order.size + HEADER_BYTES, order);

	if (!moved) {
		header->tag = old.tag;
		return NULL;
	}
	moved->size = order.size;
	heap_retag(moved, order.return_address, old);
	moved->tag |= special_unless_plain(order, HEADER_BYTES);
	return moved + 1;
}

size_t heap_resize_in_place(void *block, size_t extra, struct heap_order order)
{
	struct header *header = block_header(block);
	size_t offset = header ? header_offset(header) : 0;

	if (backend.kind != BACKEND_JEMALLOC || order.size > MAX_BLOCK_BYTES)
		return usable_size_of(block, header);
	size_t usable = backend.xallocx((char *)block - offset, order.size + offset, extra,
					jemalloc_flags(order, order.alignment)) -
			offset;

	if (header && usable >= order.size) {
		size_t size = usable - order.size < extra ? usable : order.size + extra;

		header->tag = track_realloc(size, order.return_address, *header) | TAG_SPECIAL;
		header->size = header_pack(size, offset);
	}
	return usable;
}

size_t heap_usable_size_for(struct heap_order order)
{
	if (order.size > MAX_BLOCK_BYTES)
		return 0;
	if (backend.kind != BACKEND_JEMALLOC)
		return order.size;
	struct layout layout = layout_of(order);
	size_t usable = backend.nallocx(layout.bytes, jemalloc_flags(order, layout.alignment));

	return usable ? usable - layout.offset : 0;
}
