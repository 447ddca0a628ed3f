#include "preload/backend/layout.h"

#include <errno.h>
#include <string.h>

enum { MALLOCX_ZERO = 0x40 };

/* With 4 KiB pages, jemalloc's largest size class that lies in a slab. */
enum { JEMALLOC_SMALL_BYTES = 14 << 10 };

struct layout {
	size_t offset;	  /* of the block from the backend's pointer */
	size_t alignment; /* 0 if malloc's own will do */
	size_t bytes;
};

static _Atomic unsigned aligned_count;

unsigned layout_aligned_count(void)
{
	return aligned_count;
}

/* Whether a block over jemalloc starts a page, with its header in the side table. */
static bool suits_side_table(size_t size, size_t alignment)
{
	/* Whole pages are size classes, and a header would cost up to a quarter more. */
	bool fills_pages = (size - 1) % PAGE_BYTES >= PAGE_BYTES - HEADER_BYTES;
	/* jemalloc knows a large block by its first page, which an offset could leave behind. */
	bool is_large_and_aligned =
		alignment > HEADER_BYTES && size + alignment > JEMALLOC_SMALL_BYTES;

	return fills_pages || is_large_and_aligned || size > JEMALLOC_INLINE_BYTES;
}

/* The same for the size classes of 1, 2, 3, 5, 6 and 7 KiB, whose blocks are aligned to 1 KiB. */
static bool fills_small_class(size_t size, size_t alignment)
{
	return size < 2 * PAGE_BYTES && alignment <= SIDE_TABLE_UNIT_BYTES &&
	       (size - 1) % SIDE_TABLE_UNIT_BYTES >= SIDE_TABLE_UNIT_BYTES - HEADER_BYTES;
}

/* The layout depends on the size and the alignment alone, so that nallocx can foretell it. */
static struct layout layout_of(struct alloc_request request)
{
	/* An empty block gets a byte, or its address could be that of the next block. */
	size_t size = request.size ? request.size : 1;
	size_t alignment = request.alignment > HEADER_BYTES ? request.alignment : 0;

	/* Without a header, a block of 8 bytes may be aligned to no more than that. */
	if (backend.header_place == HEADER_NOWHERE && request.alignment == HEADER_BYTES)
		alignment = HEADER_BYTES;
	if (backend.header_place != HEADER_BEFORE)
		return (struct layout){ 0, alignment, size + header_trailing_bytes() };
	if (alignment >= PAGE_BYTES)
		return (struct layout){ 0, alignment, size };
	if (backend.kind == BACKEND_JEMALLOC && suits_side_table(size, alignment))
		return (struct layout){ 0, PAGE_BYTES, size };
	if (backend.kind == BACKEND_JEMALLOC && fills_small_class(size, alignment))
		return (struct layout){ 0, SIDE_TABLE_UNIT_BYTES, size };
	if (alignment)
		return (struct layout){ alignment, alignment, size + alignment };
	return (struct layout){ HEADER_BYTES, 0, size + HEADER_BYTES };
}

static int jemalloc_flags(struct alloc_request request, size_t alignment)
{
	return request.flags | (request.zeroed ? MALLOCX_ZERO : 0) |
	       (alignment >= HEADER_BYTES ? __builtin_ctzl(alignment) : 0);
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
	if (aligned_count < MANY_ALIGNED_BLOCKS)
		aligned_count++;
	if (!request.zeroed)
		return base;
	/* A later rallocx with MALLOCX_ZERO copies the spare bytes too, and they must be zero. */
	return memset(base, 0, backend.usable_size ? backend.usable_size(base) : layout.bytes);
}

/* Gives a block its header. If there is no place for one, the block is the backend's pointer. */
static struct placed_block place(char *base, size_t offset, size_t size)
{
	struct header *header = header_place(base + offset, offset);

	if (!header)
		return (struct placed_block){ base, NULL };
	header->size = backend.header_place == HEADER_BEFORE ?
			       header_pack(size, offset) :
			       header_pack_trailing(size, (uint64_t)((char *)header - base) - size);
	return (struct placed_block){ base + offset, header };
}

struct placed_block layout_alloc(struct alloc_request request, bool wants_header)
{
	struct layout layout = layout_of(request);
	char *base = backend_alloc(request, layout);

	if (!base)
		errno = ENOMEM;
	return base && wants_header ? place(base, layout.offset, request.size) :
				      (struct placed_block){ base, NULL };
}

void layout_free(void *block, struct header *header, int flags)
{
	void *base = header ? (char *)block - header_offset(header) : header_untagged_base(block);

	if (header)
		header->tag = TAG_FREED;
	if (flags && backend.kind == BACKEND_JEMALLOC)
		backend.dallocx(base, flags);
	else
		backend.free(base);
}

size_t layout_usable_size(const void *block, const struct header *header)
{
	size_t offset = header ? header_offset(header) : 0;

	if (!backend.usable_size)
		return header ? header_size(header) : 0;
	return backend.usable_size((char *)block - offset) - offset -
	       (header ? header_trailing_bytes() : 0);
}

static void *realloc_base(void *base, size_t bytes, struct alloc_request request)
{
	int flags = jemalloc_flags(request, request.alignment);
	void *moved = flags && backend.kind == BACKEND_JEMALLOC ?
			      backend.rallocx(base, bytes, flags) :
			      backend.realloc(base, bytes);

	/* jemalloc leaves errno unset. */
	if (!moved && bytes)
		errno = ENOMEM;
	return moved;
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static struct placed_block realloc_by_copy(void *block, struct header *old,
					   struct alloc_request request)
{
	struct placed_block new = layout_alloc(request, true);

	if (!new.block)
		return new;
	/* The program may have used the spare bytes of both blocks. */
	size_t room =
		backend.usable_size ? layout_usable_size(new.block, new.header) : request.size;

	memcpy(new.block, block, smaller(layout_usable_size(block, old), room));
	layout_free(block, old, request.flags);
	return new;
}

/* Has the backend resize the block, whose offset stays as it is if the new address allows. */
static struct placed_block realloc_in_backend(void *block, struct header *old, struct layout layout,
					      struct alloc_request request)
{
	size_t kept_bytes = smaller(layout_usable_size(block, old), request.size);
	struct alloc_request of_base = request;
	uint64_t tag = old->tag;

	of_base.alignment = layout.alignment;
	old->tag = TAG_FREED;
	char *base = realloc_base((char *)block - layout.offset, layout.bytes, of_base);

	if (!base) {
		old->tag = tag;
		return (struct placed_block){ 0 };
	}
	/* Only jemalloc can be told to keep the alignment that the side table needs. */
	bool has_left_page_start = backend.header_place == HEADER_BEFORE && !layout.offset &&
				   !layout.alignment && !block_is_page_aligned(base);
	struct placed_block new =
		has_left_page_start ? (struct placed_block){ base + HEADER_BYTES, (void *)base } :
				      place(base, layout.offset, request.size);

	if (new.block != base + layout.offset)
		memmove(new.block, base + layout.offset, kept_bytes);
	if (has_left_page_start)
		new.header->size = request.size;
	return new;
}

struct placed_block layout_realloc(void *block, struct header *header, struct alloc_request request)
{
	bool needs_copy = request.zeroed || request.alignment >= HEADER_BYTES;

	if (!header && needs_copy && backend.is_light && backend.kind != BACKEND_JEMALLOC)
		return realloc_by_copy(block, NULL, request);
	if (!header)
		return (struct placed_block){
			realloc_base(header_untagged_base(block), request.size, request), NULL
		};
	struct layout layout = layout_of(request);
	size_t offset = header_offset(header);

	/* The offset changes only to or from a block of at most 32 KiB, so the copy is short. */
	if (backend.kind == BACKEND_JEMALLOC)
		return layout.offset == offset ?
			       realloc_in_backend(block, header, layout, request) :
			       realloc_by_copy(block, header, request);
	if (layout.alignment || request.zeroed)
		return realloc_by_copy(block, header, request);
	layout = (struct layout){ offset, 0, request.size + (offset ? offset : HEADER_BYTES) };
	return realloc_in_backend(block, header, layout, request);
}

size_t layout_resize_in_place(void *block, const struct header *header, size_t extra,
			      struct alloc_request request)
{
	size_t offset = header ? header_offset(header) : 0;

	return backend.xallocx((char *)block - offset, request.size + offset, extra,
			       jemalloc_flags(request, request.alignment)) -
	       offset;
}

size_t layout_usable_size_for(struct alloc_request request)
{
	if (backend.kind != BACKEND_JEMALLOC)
		return request.size;
	struct layout layout = layout_of(request);
	size_t usable = backend.nallocx(layout.bytes, jemalloc_flags(request, layout.alignment));

	return usable ? usable - layout.offset : 0;
}
