/* The header that says whose a block is, and where to find it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

/* PAGE_BYTES is the smallest page of any machine; nothing here needs the real one. */
enum { HEADER_BYTES = 16, PAGE_BYTES = 4096, SIZE_BITS = 48 };

#define MAX_BLOCK_BYTES ((UINT64_C(1) << SIZE_BITS) - 1)

/*
 * A tag is TAG_MAGIC plus a ticket plus the process's id base; the magic alone marks a block that
 * is not counted. It lies where glibc keeps a chunk's size, which never has such high bits, so over
 * glibc a foreign pointer is always told from ours.
 */
#define TAG_MAGIC UINT64_C(0xd69a000000000000)
#define TAG_MAGIC_MASK UINT64_C(0xfffe000000000000)
/* Keeps a block off the fast paths: it is empty, aligned, from jemalloc's API, or the loader's. */
#define TAG_SPECIAL (UINT64_C(1) << 48)
#define TAG_FREED UINT64_C(0xffffffff9b3c5a71)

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

static ALWAYS_INLINE struct header *block_inline_header(const void *block)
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
struct header *block_header(const void *block);

/* Where a new block's header goes, or NULL if the side table cannot grow. Takes no lock. */
struct header *block_place_header(const void *block, size_t offset);

/* What to give the backend for a pointer without a header, so that it still sees a double free. */
void *block_untagged_base(void *block);
