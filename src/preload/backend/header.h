/* The header that says whose a block is, and where to find it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/os.h"
#include "preload/state/tag.h"

enum { HEADER_BYTES = 16, SIZE_BITS = 48 };

#define MAX_BLOCK_BYTES ((UINT64_C(1) << SIZE_BITS) - 1)

/*
 * Lies just before the block. For a page-aligned block it may be in the side table instead, since a
 * whole page would be needed to keep the alignment.
 */
struct header {
	/* The bytes requested. Above them, 0 or 1 + the distance from the backend's pointer. */
	uint64_t size;
	uint64_t tag;
};

_Static_assert(sizeof(struct header) == HEADER_BYTES, "a header keeps malloc's alignment");

static ALWAYS_INLINE bool block_is_page_aligned(const void *block)
{
	return (uintptr_t)block % PAGE_BYTES == 0;
}

static ALWAYS_INLINE struct header *header_before(const void *block)
{
	return (struct header *)block - 1;
}

static inline uint64_t header_size(const struct header *header)
{
	return header->size & MAX_BLOCK_BYTES;
}

static inline size_t header_offset(const struct header *header)
{
	return header->size >> SIZE_BITS ? (header->size >> SIZE_BITS) - 1 : HEADER_BYTES;
}

static inline uint64_t header_pack(uint64_t size, size_t offset)
{
	return offset == HEADER_BYTES ? size : size | (uint64_t)(offset + 1) << SIZE_BITS;
}

/* The header of a block that is not NULL, or NULL if we did not hand the block out. */
struct header *header_find(const void *block);

/* Where a new block's header goes, or NULL if the side table cannot grow. Takes no lock. */
struct header *header_place(const void *block, size_t offset);

/* What to give the backend for a pointer without a header, so that it still sees a double free. */
void *header_untagged_base(void *block);
