/* jemalloc's own API, mixed with the standard calls as jemalloc allows. */
#include <jemalloc/jemalloc.h>

#include "host.h"

/* One build is not linked with jemalloc, and uses whatever is preloaded. */
#pragma weak mallocx
#pragma weak rallocx
#pragma weak xallocx
#pragma weak sallocx
#pragma weak dallocx
#pragma weak sdallocx
#pragma weak nallocx
#pragma weak mallctl

static void mix(size_t size, size_t alignment)
{
	int flags = alignment ? MALLOCX_ALIGN(alignment) : 0;
	size_t mask = alignment ? alignment - 1 : 0;
	void *block = take(size);

	CHECK(sallocx(block, 0) == malloc_usable_size(block));
	CHECK(sallocx(block, 0) >= nallocx(size, 0) && nallocx(size, 0) >= size);
	memset(block, 'j', sallocx(block, 0));
	block = tallied(rallocx(block, 2 * size, flags), 2 * size);
	CHECK(!((uintptr_t)block & mask) && is_filled(block, 'j', size));
	sdallocx(block, 2 * size, flags);

	block = tallied(mallocx(size, flags | MALLOCX_ZERO), size);
	CHECK(!((uintptr_t)block & mask) && is_filled(block, 0, size));
	CHECK(sallocx(block, flags) >= nallocx(size, flags));
	block = tallied(rallocx(block, 3 * size, flags | MALLOCX_ZERO), 3 * size);
	CHECK(is_filled(block, 0, 3 * size));
	dallocx(tallied(realloc(block, size), size), 0);

	free(tallied(mallocx(size, flags), size));
	sdallocx(take(size), size, 0);
}

static void mixed_calls(void)
{
	for (size_t alignment = 0; alignment <= 32768; alignment = alignment ? alignment * 8 : 8) {
		for (size_t size = 1; size < 1 << 20; size += size / 2 + 1)
			mix(size, alignment);
		for (size_t size = 4096; size <= 1 << 20; size *= 4)
			mix(size, alignment);
	}
}

/* A block of the size that nallocx gives may be freed with any size up to that. */
static void good_sizes(void)
{
	for (size_t size = 1; size < 1 << 20; size += size / 2 + 1) {
		size_t good = nallocx(size, 0);
		void *block = tallied(mallocx(size, 0), size);

		memset(block, 'g', good);
		sdallocx(block, good, 0);
	}
}

/* As in libraries that use sdallocx if they find it. */
static void sized_free_of_malloc(void)
{
	for (size_t size = 1; size < 1 << 20; size += size / 2 + 1) {
		void *block = take(size);

		CHECK(sallocx(block, 0) == malloc_usable_size(block));
		sdallocx(block, size, 0);
		free(mallocx(size, MALLOCX_ALIGN(4096)));
	}
}

static void resizing_in_place(void)
{
	for (size_t size = 1 << 20; size <= (1 << 20) + 100; size += 100) {
		void *block = take(size);

		CHECK(xallocx(block, size / 2, 0, 0) >= size / 2);
		CHECK(is_filled(tallied(block, size / 2), 'x', size / 2));
		CHECK(xallocx(block, (size_t)1 << 47, 0, 0) < size);
		free(block);
	}
}

static unsigned new_arena(void)
{
	unsigned arena;
	size_t length = sizeof(arena);

	CHECK(mallctl("arenas.create", &arena, &length, NULL, 0) == 0);
	return arena;
}

static void own_arena(void)
{
	unsigned arena = new_arena();
	size_t length = sizeof(arena);
	int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;

	for (size_t size = 16; size <= 1 << 20; size *= 4) {
		void *block = tallied(mallocx(size, flags), size);
		unsigned found;

		block = tallied(rallocx(block, 2 * size, flags), 2 * size);
		CHECK(mallctl("arenas.lookup", &found, &length, &block, sizeof(block)) == 0);
		CHECK(found == arena);
		dallocx(block, flags);
	}
}

/* The first blocks have their headers in the side table. Some of the later ones start a page. */
static void arena_reset(void)
{
	unsigned arena = new_arena();
	char name[64];
	int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;

	for (int i = 0; i < 2000; i++)
		tallied(mallocx(4096, flags), 4096);
	for (int purge = 0; purge <= 1; purge++) {
		snprintf(name, sizeof(name), "arena.%u.%s", arena, purge ? "purge" : "reset");
		CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
	}
	for (int i = 0; i < 20000; i++)
		CHECK(sallocx(tallied(mallocx(32, flags), 32), 0) == 32);
}

/* The old block of a resize must not get into the thread cache, which outlives the arena. */
static void destroyed_arena(void)
{
	unsigned arena = new_arena();
	int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
	char name[64];

	dallocx(tallied(rallocx(tallied(mallocx(4096, flags), 4096), 65536, flags), 65536), flags);
	snprintf(name, sizeof(name), "arena.%u.destroy", arena);
	CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
	churn(4096);
}

/* The blocks of another arena stay, and those that come later may take the places of the first. */
static void arena_destroyed_with_blocks(void)
{
	unsigned doomed = new_arena(), other = new_arena();
	char name[64];

	for (int i = 0; i < 2000; i++) {
		size_t size = i % 2 ? 4096 : (size_t)24 << i % 13;

		tallied(mallocx(size, MALLOCX_ARENA(doomed) | MALLOCX_TCACHE_NONE), size);
		tallied(mallocx(320, MALLOCX_ARENA(other) | MALLOCX_TCACHE_NONE), 320);
	}
	snprintf(name, sizeof(name), "arena.%u.destroy", doomed);
	CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
	churn(4096);
}

/* A buffer may take what nallocx says as its capacity, and the next growth keeps all of that. */
static void capacity_after_growth(void)
{
	for (size_t size = 4000; size < 70000; size += 8) {
		char *block = tallied(rallocx(tallied(mallocx(10, 0), 10), size, 0), size);
		size_t capacity = nallocx(size, 0);

		CHECK(sallocx(block, 0) == capacity);
		block = tallied(rallocx(memset(block, 'k', capacity), 1 << 17, 0), 1 << 17);
		CHECK(is_filled(block, 'k', capacity));
		dallocx(block, 0);
	}
}

/* jemalloc starts a large block at a random place in its page, so each size is tried often. */
static void lookup_by_address(void)
{
	unsigned arena = new_arena(), found;
	size_t length = sizeof(found);

	for (int alignment_bits = 0; alignment_bits <= 13; alignment_bits++) {
		int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE |
			    MALLOCX_LG_ALIGN(alignment_bits);

		for (int i = 0; i < 2000; i++) {
			size_t size = ((size_t)24 << i / 150) + 1;
			void *block = tallied(mallocx(size, flags), size);
			size_t use[3], use_bytes = sizeof(use); /* free regions, regions, bytes */

			CHECK(mallctl("experimental.utilization.batch_query", use, &use_bytes,
				      &block, sizeof(block)) == 0);
			CHECK(use[2] >= size);
			CHECK(mallctl("arenas.lookup", &found, &length, &block, sizeof(block)) ==
			      0);
			CHECK(found == arena);
			dallocx(block, flags);
		}
	}
}

SCENES(SCENE(arena_reset), SCENE(mixed_calls), SCENE(good_sizes), SCENE(sized_free_of_malloc),
       SCENE(resizing_in_place), SCENE(own_arena), SCENE(destroyed_arena),
       SCENE(arena_destroyed_with_blocks), SCENE(capacity_after_growth), SCENE(lookup_by_address));
