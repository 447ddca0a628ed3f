/*
 * Seeded random calls of the whole malloc and mallocx families, with a check of each documented
 * guarantee. A check that is too strict fails in the run without the library.
 *
 * The arguments are the seed and the number of calls; a third one excuses misaligned blocks. The
 * allocator decides whether xallocx succeeds, so the blocks, bytes and live bytes that the ledger
 * must show go to the file "expected".
 */
#include <fcntl.h>
#include <jemalloc/jemalloc.h>
#include <malloc.h>

#include "host.h"

#pragma weak mallocx
#pragma weak rallocx
#pragma weak xallocx
#pragma weak sallocx
#pragma weak dallocx
#pragma weak sdallocx
#pragma weak nallocx
#pragma weak mallctl

enum { SLOTS = 64, PAGE = 4096 };

#define IMPOSSIBLE_BYTES ((size_t)1 << 62)

struct block {
	char *start;
	size_t size, usable;
	int byte;	    /* fills all usable bytes */
	int home;	    /* the flags for its arena and thread cache */
	int alignment_flag; /* of the call that last sized it */
};

static struct block blocks[SLOTS];
static unsigned seed, private_arena;
static bool has_allocx, is_jemalloc;
static int homes[3];
static size_t total_count, total_bytes, empty_results;

static size_t below(size_t limit)
{
	return (size_t)rand_r(&seed) % limit;
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Many sizes lie next to a power of two or to whole pages, where a header changes the class. */
static size_t random_size(void)
{
	size_t scale = (size_t)64 << below(below(30) ? 11 : 16);

	switch (below(4)) {
	case 0:
		return scale - 40 + below(80);
	case 1:
		return (1 + below(20)) * PAGE - 8 * below(4);
	default:
		return 1 + below(scale);
	}
}

static size_t random_alignment(void)
{
	return sizeof(void *) << below(13);
}

static int random_alignment_flag(void)
{
	return below(2) ? 0 : MALLOCX_LG_ALIGN(below(15));
}

static size_t alignment_of(int flag)
{
	return (size_t)1 << flag;
}

static void check_known_to_jemalloc(const struct block *block)
{
	void *start = block->start;
	size_t use[3], use_bytes = sizeof(use); /* free regions, regions, bytes */
	unsigned arena;
	size_t arena_bytes = sizeof(arena);

	CHECK(mallctl("experimental.utilization.batch_query", use, &use_bytes, &start,
		      sizeof(start)) == 0);
	CHECK(use[2] >= block->size);
	CHECK(mallctl("arenas.lookup", &arena, &arena_bytes, &start, sizeof(start)) == 0);
	CHECK((arena == private_arena) == (block->home == homes[1]));
}

/* Checks what holds for any new or resized block, and fills it. */
static void settle(struct block *block, void *start, size_t size, size_t alignment)
{
	CHECK(start && ((uintptr_t)start % alignment == 0 || arguments[2]));
	CHECK((uintptr_t)start % (size < 16 ? 8 : 16) == 0);
	block->start = start;
	block->size = size;
	block->usable = malloc_usable_size(start);
	block->byte = 1 + (int)below(255);
	CHECK(block->usable >= size);
	CHECK(!has_allocx || sallocx(start, 0) == block->usable);
	if (is_jemalloc)
		check_known_to_jemalloc(block);
	memset(start, block->byte, block->usable);
	total_count++;
	total_bytes += size;
}

static void settle_with_flags(struct block *block, void *start, size_t size, int alignment_flag)
{
	settle(block, start, size, alignment_of(alignment_flag));
	block->alignment_flag = alignment_flag;
	if (!has_allocx || !size)
		return;
	size_t promised = nallocx(size, alignment_flag | block->home);

	CHECK(is_jemalloc ? promised == block->usable :
			    size <= promised && promised <= block->usable);
}

static void allocate_aligned(struct block *block, size_t size)
{
	size_t way = below(4), alignment = way ? random_alignment() : (size_t)getpagesize();
	void *start = NULL;

	if (way == 0)
		start = valloc(size);
	else if (way == 1)
		start = memalign(alignment, size);
	else if (way == 2)
		start = aligned_alloc(alignment, size = (size + alignment - 1) & -alignment);
	else
		CHECK(posix_memalign(&start, alignment, size) == 0);
	settle_with_flags(block, start, size, __builtin_ctzl(alignment));
}

static void allocate_with_flags(struct block *block, size_t size)
{
	int alignment_flag = random_alignment_flag(), zero = below(2) ? MALLOCX_ZERO : 0;

	block->home = homes[below(3)];
	void *start = mallocx(size, block->home | alignment_flag | zero);

	CHECK(start && (!zero || is_filled(start, 0, sallocx(start, 0))));
	settle_with_flags(block, start, size, alignment_flag);
}

static void allocate(struct block *block)
{
	size_t size = random_size(), way = below(has_allocx ? 7 : 4);
	void *start;

	if (way == 0) {
		size = below(20) ? size : 0;
		/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): 0 is meant. */
		settle_with_flags(block, malloc(size), size, 0);
	} else if (way == 1) {
		CHECK((start = calloc(size, 2)) && is_filled(start, 0, 2 * size));
		settle_with_flags(block, start, 2 * size, 0);
	} else if (way == 2) {
		settle_with_flags(block, realloc(NULL, size), size, 0);
	} else if (way == 3) {
		allocate_aligned(block, size);
	} else {
		allocate_with_flags(block, size);
	}
}

static size_t next_size(const struct block *block)
{
	if (below(2))
		return random_size();
	return below(2) ? block->usable + below(PAGE) + 1 : block->size - block->size / 8 + 1;
}

static void resize(struct block *block)
{
	size_t size = next_size(block);
	void *start = below(2) ? realloc(block->start, size) : reallocarray(block->start, size, 1);

	CHECK(start && is_filled(start, block->byte, smaller(block->usable, size)));
	settle_with_flags(block, start, size, 0);
}

static void check_growth_is_zero(const struct block *old, const char *start)
{
	size_t usable = sallocx(start, 0);

	CHECK(usable <= old->usable || is_filled(start + old->usable, 0, usable - old->usable));
}

static void resize_with_flags(struct block *block)
{
	size_t size = next_size(block);
	int alignment_flag = random_alignment_flag(), zero = below(2) ? MALLOCX_ZERO : 0;
	char *start = rallocx(block->start, size, block->home | alignment_flag | zero);

	CHECK(start && is_filled(start, block->byte, smaller(block->usable, size)));
	if (zero)
		check_growth_is_zero(block, start);
	settle_with_flags(block, start, size, alignment_flag);
}

static void resize_in_place(struct block *block)
{
	size_t size = next_size(block), extra = below(2) ? random_size() : 0;

	/* jemalloc 5.3.0 returns the old size when it can grow a block by `size` but not by
	 * `extra`. */
	if (size > block->usable)
		extra = 0;
	int zero = below(2) ? MALLOCX_ZERO : 0;
	size_t usable = xallocx(block->start, size, extra, block->home | zero);

	CHECK(usable == sallocx(block->start, 0));
	CHECK(is_filled(block->start, block->byte, smaller(block->usable, usable)));
	if (zero)
		check_growth_is_zero(block, block->start);
	if (usable < size || !is_jemalloc) {
		CHECK(usable == block->usable);
		return;
	}
	settle(block, block->start, smaller(usable, size + extra), 1);
	block->alignment_flag = -1;
}

static void fail_to_resize(const struct block *block)
{
	if (has_allocx && (block->home || below(2)))
		CHECK(!rallocx(block->start, IMPOSSIBLE_BYTES, block->home));
	else
		CHECK(!realloc(block->start, IMPOSSIBLE_BYTES));
	CHECK(malloc_usable_size(block->start) == block->usable);
}

/* The allocator either frees the block or gives an empty one. The output shows which. */
static void resize_to_nothing(struct block *block)
{
	/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): that is the point. */
	void *start = realloc(block->start, 0);

	*block = (struct block){ 0 };
	if (!start)
		return;
	settle_with_flags(block, start, 0, 0);
	empty_results++;
}

static void release(struct block *block)
{
	size_t way = has_allocx ? below(3) : 0;

	if (way == 0 && !block->home)
		free(block->start);
	else if (way == 1 && block->size && block->alignment_flag >= 0)
		sdallocx(block->start, block->size + below(block->usable - block->size + 1),
			 block->home | block->alignment_flag);
	else
		dallocx(block->start, block->home);
	*block = (struct block){ 0 };
}

static void change(struct block *block)
{
	size_t way = below(has_allocx ? 20 : 10);

	CHECK(is_filled(block->start, block->byte, block->usable));
	if (way == 0)
		fail_to_resize(block);
	else if (way == 1 && !block->home)
		resize_to_nothing(block);
	else if (way < 6 && !block->home)
		resize(block);
	else if (way < 12)
		release(block);
	else if (way < 17)
		resize_with_flags(block);
	else
		resize_in_place(block);
}

static void make_homes(void)
{
	unsigned cache;
	size_t length = sizeof(unsigned);

	CHECK(mallctl("arenas.create", &private_arena, &length, NULL, 0) == 0);
	CHECK(mallctl("tcache.create", &cache, &length, NULL, 0) == 0);
	homes[1] = MALLOCX_ARENA(private_arena) | MALLOCX_TCACHE_NONE;
	homes[2] = MALLOCX_TCACHE(cache);
}

/* No block of a destroyed arena may be left in a thread cache, for a later call to hand out. */
static void destroy_private_arena(void)
{
	char name[64];

	for (struct block *block = blocks; block < blocks + SLOTS; block++)
		if (block->home == homes[1])
			release(block);
	snprintf(name, sizeof(name), "arena.%u.destroy", private_arena);
	CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
	homes[1] = MALLOCX_TCACHE_NONE;
	for (size_t size = 8; size < 40000; size += size / 8) {
		struct block block = { 0 };

		settle_with_flags(&block, malloc(size), size, 0);
		release(&block);
	}
}

static void standard_family(void)
{
	size_t live_bytes = 0;

	seed = (unsigned)number_argument(0);
	for (long call = 0; call < number_argument(1); call++) {
		struct block *block = &blocks[below(SLOTS)];

		(block->start ? change : allocate)(block);
	}
	if (is_jemalloc)
		destroy_private_arena();
	for (const struct block *block = blocks; block < blocks + SLOTS; block++) {
		CHECK(is_filled(block->start, block->byte, block->usable));
		live_bytes += block->size;
	}
	int file = open("expected", O_WRONLY | O_CREAT | O_TRUNC, 0600);

	CHECK(dprintf(file, "%zu %zu %zu\n", total_count, total_bytes, live_bytes) > 0);
	dprintf(STDOUT_FILENO, "realloc to 0 bytes gives %s\n", empty_results ? "a block" : "NULL");
}

static void both_families(void)
{
	has_allocx = true;
	is_jemalloc = mallctl != NULL;
	if (is_jemalloc)
		make_homes();
	standard_family();
}

SCENES(SCENE(standard_family), SCENE(both_families));
