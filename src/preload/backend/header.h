/* Finds a block's header, whose layout is in ledger/block_header.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/os.h"
#include "ledger/block_header.h"
#include "preload/state/tag.h"

/*
 * Over jemalloc, larger blocks all use the side table, so that realloc never has to move one to
 * make room for a header. This is also the largest size in jemalloc's thread cache.
 */
enum { JEMALLOC_INLINE_BYTES = 32 << 10 };

/*
 * Blocks from this size on take the general paths (track/alloc.h), which record their addresses. It
 * is just under glibc's lowest mmap threshold, because a reader must tell the blocks that glibc
 * maps from the program's own mappings.
 */
enum { LARGE_BLOCK_BYTES = (128 << 10) - 64 };

static ALWAYS_INLINE bool block_is_page_aligned(const void *block)
{
	return (uintptr_t)block % PAGE_BYTES == 0;
}

static ALWAYS_INLINE struct header *header_before(const void *block)
{
	return (struct header *)block - 1;
}

/* A block with SIZE_IS_SAMPLE has TAG_SPECIAL. This is NULL unless it has a struct sample. */
static ALWAYS_INLINE struct sample *header_sample(const struct header *header)
{
	return (header->size & (SIZE_IS_SAMPLE | SIZE_HAS_HANDLE)) == SIZE_IS_SAMPLE ?
		       (struct sample *)(header->size & MAX_BLOCK_BYTES) :
		       NULL;
}

static ALWAYS_INLINE uint64_t header_size(const struct header *header)
{
	if (!(header->size & SIZE_IS_SAMPLE))
		return header->size & MAX_BLOCK_BYTES;
	return header->size & SIZE_HAS_HANDLE ? header_short_size(header) :
						header_sample(header)->size;
}

/* The header of a block that is not NULL, or NULL if we did not hand the block out. */
struct header *header_find(const void *block);

/* Where a new block's header goes, or NULL if the side table cannot grow. */
struct header *header_place(const void *block, size_t offset);

/* What to give the backend for a pointer without a header, so that it still sees a double free. */
void *header_untagged_base(void *block);

/* How many of a block's usable bytes its header takes. */
size_t header_trailing_bytes(void);
