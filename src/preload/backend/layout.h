/*
 * Decides where a block and its header go in the backend's allocation, and calls the backend.
 * Nothing is counted here. The backend must be resolved, and sizes must be at most MAX_BLOCK_BYTES.
 */
#pragma once

#include "preload/backend/header.h"
#include "preload/backend/table.h"

struct alloc_request {
	size_t size;
	size_t alignment; /* 0, or a power of two */
	bool zeroed;
	int flags; /* for jemalloc: its choice of arena and cache */
	uintptr_t return_address;
};

/* A block, or NULL with errno set. Its header has the size but no tag yet, or is NULL. */
struct placed_block {
	char *block;
	struct header *header;
};

/* Without `wants_header`, the block is the backend's own pointer. */
struct placed_block layout_alloc(struct alloc_request request, bool wants_header);

/* Resizes or moves a block, whose header may be NULL. On failure, the block and its header are as
 * before. */
struct placed_block layout_realloc(void *block, struct header *header,
				   struct alloc_request request);

/* For jemalloc's xallocx. Returns the new usable size, and leaves the header as it is. */
size_t layout_resize_in_place(void *block, const struct header *header, size_t extra,
			      struct alloc_request request);

/* `header` is NULL for a foreign block. */
void layout_free(void *block, struct header *header, int flags);
size_t layout_usable_size(const void *block, const struct header *header);

/* A lower bound on layout_usable_size for a new block. Over jemalloc it is exact. */
size_t layout_usable_size_for(struct alloc_request request);

/* Whether a size above the backend's fast_limit is still sure to get the usual header. */
static ALWAYS_INLINE bool layout_is_plain(size_t size)
{
	return size - 1 < JEMALLOC_INLINE_BYTES && backend.kind == BACKEND_JEMALLOC &&
	       (size - 1) % SIDE_TABLE_UNIT_BYTES < SIDE_TABLE_UNIT_BYTES - HEADER_BYTES;
}

enum { MANY_ALIGNED_BLOCKS = 1 << 16 };

/*
 * How many blocks have come from the backend's posix_memalign since the last exec. It stops at
 * MANY_ALIGNED_BLOCKS, so that threads do not keep writing to it.
 */
unsigned layout_aligned_count(void);
