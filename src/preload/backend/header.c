#include "preload/backend/header.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/os.h"
#include "preload/backend/table.h"

enum { PROBES_REMEMBERED = 64 };

static void *descend(void *_Atomic *link, size_t node_bytes, bool make)
{
	return make ? os_map_once(link, node_bytes, false) :
		      atomic_load_explicit(link, memory_order_acquire);
}

static struct header *side_header(const void *block, bool make)
{
	void *_Atomic *roots = block_guide.side_table;
	const size_t branch_bytes = LEVEL_SLOTS * sizeof(void *);
	/* With memory tagging, the top byte is no part of the address. */
	uintptr_t page = ((uintptr_t)block << 8 >> 8) / PAGE_BYTES;

	if (page >> LEVELS * LEVEL_BITS)
		return NULL;
	void *_Atomic *node = descend(&roots[(uintptr_t)block % PAGE_BYTES / SIDE_TABLE_UNIT_BYTES],
				      branch_bytes, make);

	if (node)
		node = descend(&node[page >> 2 * LEVEL_BITS], branch_bytes, make);
	struct header *leaf = node ? descend(&node[(page >> LEVEL_BITS) % LEVEL_SLOTS],
					     LEVEL_SLOTS * sizeof(*leaf), make) :
				     NULL;

	return leaf ? &leaf[page % LEVEL_SLOTS] : NULL;
}

static bool is_valid(const struct header *header)
{
	return (header->tag & TAG_MAGIC_MASK) == TAG_MAGIC && header_offset(header) < PAGE_BYTES &&
	       tag_may_be_ours(header->tag);
}

static bool page_before_is_mapped(const void *block)
{
	return os_probe((uintptr_t)header_before(block)) != -EFAULT;
}

/*
 * The page before a foreign block need not be mapped. Over jemalloc, one of ours is page-aligned by
 * chance only if it lies 16 bytes into a slot, which takes a size class that is no multiple of 32.
 * jemalloc keeps its mappings, so a block that comes round again and again needs one probe.
 */
static bool may_follow_header(const void *block)
{
	static LARGE_DATA const void *_Atomic probed[PROBES_REMEMBERED];

	if (backend.kind != BACKEND_JEMALLOC)
		return backend.kind == BACKEND_GLIBC || page_before_is_mapped(block);
	const void *_Atomic *known = &probed[(uintptr_t)block / PAGE_BYTES % PROBES_REMEMBERED];
	size_t size_class = backend.sallocx(block, 0);

	if (size_class <= HEADER_BYTES || size_class % (2 * HEADER_BYTES) == 0)
		return false;
	if (*known == block || !block_is_page_aligned(block))
		return true;
	if (!page_before_is_mapped(block))
		return false;
	*known = block;
	return true;
}

static bool may_be_in_side_table(const void *block)
{
	return !((uintptr_t)block & (backend.side_table_mask | (HEADER_BYTES - 1)));
}

size_t header_trailing_bytes(void)
{
	return backend.header_place == HEADER_AFTER ? HEADER_BYTES : 0;
}

static struct header *trailing_header(const void *block)
{
	size_t usable = header_trailing_bytes() ? backend.usable_size((void *)block) : 0;

	return usable > HEADER_BYTES ? header_before((const char *)block + usable) : NULL;
}

struct header *header_find(const void *block)
{
	if (backend.header_place != HEADER_BEFORE) {
		struct header *header = trailing_header(block);

		return header && is_valid(header) ? header : NULL;
	}
	if (may_be_in_side_table(block)) {
		struct header *side = side_header(block, false);

		if (side && !is_valid(side))
			side = NULL;
		/*
		 * The reset of a jemalloc arena leaves stale entries. So a block whose size class
		 * shows that it may have a header before it is looked at there.
		 */
		bool is_sure = side && (backend.kind != BACKEND_JEMALLOC || header_offset(side));

		if (is_sure || !may_follow_header(block))
			return side;
	}
	return is_valid(header_before(block)) ? header_before(block) : NULL;
}

struct header *header_place(const void *block, size_t offset)
{
	if (backend.header_place != HEADER_BEFORE)
		return trailing_header(block);
	return may_be_in_side_table(block) && offset != HEADER_BYTES ? side_header(block, true) :
								       header_before(block);
}

void *header_untagged_base(void *block)
{
	const uint64_t no_chunk_bytes = UINT64_C(1) << 44;

	if (backend.kind != BACKEND_GLIBC || backend.is_light)
		return block;
	/*
	 * A word that is no chunk's size is TAG_FREED, or what glibc has since written into the
	 * free chunk.
	 */
	const struct header *stale = header_before(block);

	if (stale->tag < no_chunk_bytes)
		return block;
	return (char *)block - (stale->tag == TAG_FREED ? header_offset(stale) : HEADER_BYTES);
}
