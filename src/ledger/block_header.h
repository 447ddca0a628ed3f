/*
 * The header that the library gives each block. It lies in the program's memory and not in the
 * ledger, but the command reads it there when it scans for leaks.
 */
#pragma once

#include <stddef.h>

#include "base/os.h"
#include "ledger/format.h"

enum { HEADER_BYTES = 16, SIZE_BITS = 48 };

/* Over jemalloc, a block with only this alignment may be in the side table too. */
enum { SIDE_TABLE_UNIT_BYTES = 1024 };

/* The side table is a tree of three levels, indexed by page number. Nodes are never freed. */
enum { LEVEL_BITS = 12, LEVEL_SLOTS = 1 << LEVEL_BITS, LEVELS = 3 };

enum backend_kind { BACKEND_UNRESOLVED, BACKEND_GLIBC, BACKEND_JEMALLOC, BACKEND_OTHER };

enum header_place {
	HEADER_BEFORE, /* or in the side table */
	HEADER_AFTER,
	HEADER_NOWHERE, /* in light mode, or because nothing can be counted */
};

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
	 * The low 48 bits are the bytes requested or, with SIZE_IS_SAMPLE, what leads to them and
	 * to the block's stack (see SIZE_HAS_HANDLE). The bits between are 0 for an offset of 16
	 * from the backend's pointer, and otherwise 1 + the offset. A header that follows its block
	 * has an offset of 0, and keeps the gap between the two there instead
	 * (header_pack_trailing).
	 */
	uint64_t size;
	uint64_t tag;
};

_Static_assert(sizeof(struct header) == HEADER_BYTES, "a header keeps malloc's alignment");

/* How a block remembers its stack, which may be replaced while the block lives. */
struct stack_handle {
	ref at;
	uint32_t generation;
};

/* What is kept for a sampled block. It lies in memory that a child inherits, along with the block.
 */
struct sample {
	_Atomic uint32_t spare_link;
	uint32_t item; /* in its pool */
	uint64_t size : 48;
	uint64_t period_shift : 5; /* log2 of the period, or as in enum fixed_period */
	uint64_t stride_shift : 4; /* its size and lifetime stand for 2^this samples */
	uint64_t is_object : 1;
	uint64_t is_in_own_arena : 1; /* one that the program made, and may reset */
	struct stack_handle stack;    /* 0 if the block has none */
	uint64_t tag;		      /* in light mode the block's; otherwise only its fork count */
	int64_t birth_ns;
	/* The block's address with all bits flipped, so that no collector takes it for a pointer.
	 */
	_Atomic uint64_t key;
};

enum fixed_period { PERIOD_OF_OPTION, PERIOD_OF_EVERY_BLOCK };

/* Returns 0 if every block is sampled. */
static inline uint64_t sample_period_bytes(unsigned period_shift, uint64_t bytes_of_option)
{
	if (period_shift == PERIOD_OF_EVERY_BLOCK)
		return 0;
	return period_shift == PERIOD_OF_OPTION ? bytes_of_option : UINT64_C(1) << period_shift;
}

/*
 * With SIZE_IS_SAMPLE, the low 48 bits are the address of a struct sample, unless this bit is set.
 * Then the block's stack is exact, and the bits above have its size and the stack's handle.
 */
#define SIZE_HAS_HANDLE UINT64_C(1)

enum { SHORT_SIZE_BITS = 17, HANDLE_REF_BITS = 22, HANDLE_GENERATION_BITS = 8 };

static ALWAYS_INLINE bool header_can_hold(uint64_t size, struct stack_handle stack)
{
	return !(size >> SHORT_SIZE_BITS | stack.generation >> HANDLE_GENERATION_BITS);
}

static ALWAYS_INLINE uint64_t header_pack_handle(uint64_t size, struct stack_handle stack)
{
	uint64_t handle = (uint64_t)stack.generation << HANDLE_REF_BITS | stack.at;

	return SIZE_IS_SAMPLE | (handle << SHORT_SIZE_BITS | size) << 1 | SIZE_HAS_HANDLE;
}

static ALWAYS_INLINE uint64_t header_short_size(const struct header *header)
{
	return header->size >> 1 & ((1 << SHORT_SIZE_BITS) - 1);
}

static ALWAYS_INLINE struct stack_handle header_handle(const struct header *header)
{
	uint32_t handle = (uint32_t)((header->size & MAX_BLOCK_BYTES) >> (1 + SHORT_SIZE_BITS));

	return (struct stack_handle){ handle & ((1 << HANDLE_REF_BITS) - 1),
				      handle >> HANDLE_REF_BITS };
}

enum { FIELD_IS_GAP = 1 << 14, GAP_IS_IN_PAGES = 1 << 13, MAX_GAP_UNITS = GAP_IS_IN_PAGES - 1 };

static inline size_t header_field(const struct header *header)
{
	return (header->size & ~SIZE_IS_SAMPLE) >> SIZE_BITS;
}

static inline size_t header_offset(const struct header *header)
{
	size_t field = header_field(header);

	if (field & FIELD_IS_GAP)
		return 0;
	return field ? field - 1 : HEADER_BYTES;
}

static inline uint64_t header_pack(uint64_t size, size_t offset)
{
	return offset == HEADER_BYTES ? size : size | (uint64_t)(offset + 1) << SIZE_BITS;
}

/*
 * A scan cannot ask the allocator where the block of a trailing header starts, so the header keeps
 * the gap between them, rounded down. Every block is aligned to a word, and one with a gap of 64
 * KiB or more is aligned to a page.
 */
static inline uint64_t header_pack_trailing(uint64_t size, uint64_t gap_bytes)
{
	uint64_t units = gap_bytes / sizeof(void *);

	if (units > MAX_GAP_UNITS) {
		units = gap_bytes / PAGE_BYTES;
		units = GAP_IS_IN_PAGES | (units > MAX_GAP_UNITS ? MAX_GAP_UNITS : units);
	}
	return size | (FIELD_IS_GAP | units) << SIZE_BITS;
}

static inline uint64_t header_trailing_block(const struct header *header, uint64_t header_address,
					     uint64_t size)
{
	uint64_t unit = header_field(header) & GAP_IS_IN_PAGES ? PAGE_BYTES : sizeof(void *);

	return (header_address - size - (header_field(header) & MAX_GAP_UNITS) * unit) & -unit;
}

/*
 * The tag is the word in a block's header that says whose the block is:
 *
 *	bits 49 to 63	TAG_MAGIC
 *	bit 48		TAG_SPECIAL
 *	bits 32 to 47	the bucket's generation
 *	bits 22 to 31	how many forks lie between the last exec and the process that made the block
 *	bits 0 to 21	the bucket's ref
 *
 * The magic and the fork count are the process's tag bias, and the rest is an owner id.
 */

/*
 * The magic alone marks a block that is not counted. The tag lies where glibc keeps a chunk's size,
 * which never has such high bits, so over glibc a foreign pointer is always told from ours.
 */
#define TAG_MAGIC UINT64_C(0xd69a000000000000)
#define TAG_MAGIC_MASK UINT64_C(0xfffe000000000000)
/*
 * Sends a block's free and realloc to the general paths in track/alloc.c. It is set if the block is
 * sampled, empty, large or the dynamic loader's, has mallocx flags, or has its header anywhere but
 * in the first 16 bytes of the backend's block.
 */
#define TAG_SPECIAL (UINT64_C(1) << 48)
#define TAG_FREED UINT64_C(0xffffffff9b3c5a71)

enum { TAG_ID_RANGE = LEDGER_MAX_BYTES / LEDGER_UNIT_BYTES };
enum { TAG_MAX_LEDGERS = (UINT64_C(1) << 32) / TAG_ID_RANGE };

static inline uint32_t tag_fork_count(uint64_t tag)
{
	return (uint32_t)tag / TAG_ID_RANGE;
}

#define BLOCK_GUIDE_MAGIC UINT64_C(0x3165646975676c68)

/*
 * What a scan needs to know to find every block. The library keeps the only one in its data, where
 * the command recognises it by its first two words. The magic changes with the layout of this file.
 */
struct block_guide {
	uint64_t magic;
	const struct block_guide *self;
	uint64_t tag_bias; /* of the newest ledger */
	enum backend_kind backend_kind;
	enum header_place header_place;
	/* The program has asked for a usable size, so it may keep pointers past a block's end. */
	_Atomic bool knows_usable_sizes;
	uint64_t side_stack, side_stack_bytes; /* it keeps registers of the program's, long after */
	struct shadow *const *shadows; /* of the ancestors' ledgers; see recorder/inheritance.h */
	/* Each quarter of a page has a tree, so that blocks of whole pages fill their leaves. */
	void *_Atomic side_table[PAGE_BYTES / SIDE_TABLE_UNIT_BYTES];
};
