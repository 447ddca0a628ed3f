/* The header that holds a block's size and tag, and how to find it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/os.h"
#include "preload/state/sampling.h"
#include "preload/state/tag.h"

enum { HEADER_BYTES = 16, SIZE_BITS = 48 };

/*
 * Over jemalloc, larger blocks all use the side table, so that realloc never has to move one to
 * make room for a header. This is also the largest size in jemalloc's thread cache.
 */
enum { JEMALLOC_INLINE_BYTES = 32 << 10 };

/* Over jemalloc, a block with only this alignment may be in the side table too. */
enum { SIDE_TABLE_UNIT_BYTES = 1024 };

/*
 * Blocks from this size on take the general paths (track/alloc.h), which record their addresses. It
 * is just under glibc's lowest mmap threshold, because a reader must tell the blocks that glibc
 * maps from the program's own mappings.
 */
enum { LARGE_BLOCK_BYTES = (128 << 10) - 64 };

#define SIZE_IS_SAMPLE (UINT64_C(1) << 63)
#define MAX_BLOCK_BYTES ((UINT64_C(1) << SIZE_BITS) - 1)

/*
 * A header is in one of three places:
 *
 * Just before the block. This is the usual place, and the only one that the fast paths handle.
 *
 * In the side table, which is indexed by address. This is for a block that starts a page or fills a
 * size class of jemalloc's, since a header before it would cost far more than 16 bytes.
 *
 * At the end of the block's usable bytes, if the program may pass the block to the allocator's
 * native API (native_api.h).
 */
struct header {
	/*
	 * The low 48 bits are the bytes requested or, with SIZE_IS_SAMPLE, the address of a struct
	 * sample that has them. The bits between are 0 for an offset of 16 from the backend's
	 * pointer, and otherwise 1 + the offset.
	 */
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

/* Returns NULL unless the block was sampled. A sampled block has TAG_SPECIAL. */
static inline struct sample *header_sample(const struct header *header)
{
	return header->size & SIZE_IS_SAMPLE ? (struct sample *)(header->size & MAX_BLOCK_BYTES) :
					       NULL;
}

static inline void header_set_sample(struct header *header, const struct sample *sample)
{
	header->size = (header->size & ~MAX_BLOCK_BYTES) | SIZE_IS_SAMPLE | (uintptr_t)sample;
}

static inline uint64_t header_size(const struct header *header)
{
	return header->size & SIZE_IS_SAMPLE ? header_sample(header)->size :
					       header->size & MAX_BLOCK_BYTES;
}

static inline size_t header_offset(const struct header *header)
{
	size_t field = (header->size & ~SIZE_IS_SAMPLE) >> SIZE_BITS;

	return field ? field - 1 : HEADER_BYTES;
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

/* How many of a block's usable bytes its header takes. */
size_t header_trailing_bytes(void);
