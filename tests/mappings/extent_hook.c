/*
 * jemalloc calls an extent hook with locks held: during arenas.create, the very one that its
 * statistics need. This hook pauses so that the test can post a request, then allocates and maps,
 * and pauses again. Usage: extent_hook create|mallocx|purge
 */
#include <jemalloc/jemalloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

static extent_hooks_t hooks, *defaults;
static bool is_armed;

static void work_in_hook(void)
{
	if (!is_armed)
		return;
	is_armed = false;
	check_pause();
	for (int i = 0; i < 100; i++)
		free(malloc(100));
	CHECK(munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
	check_pause();
}

static void *allocate_extent(extent_hooks_t *own, void *at, size_t bytes, size_t alignment,
			     bool *zero, bool *commit, unsigned arena)
{
	work_in_hook();
	return defaults->alloc(defaults, at, bytes, alignment, zero, commit, arena);
}

static bool free_extent(extent_hooks_t *own, void *at, size_t bytes, bool committed, unsigned arena)
{
	work_in_hook();
	return true;
}

int main(int argc, char **argv)
{
	extent_hooks_t *chosen = &hooks;
	size_t size = sizeof(void *);
	unsigned arena;
	char name[64];

	CHECK(argc == 2 && mallctl("arena.0.extent_hooks", &defaults, &size, NULL, 0) == 0);
	hooks = *defaults;
	hooks.alloc = allocate_extent;
	hooks.dalloc = free_extent;
	size = sizeof(arena);
	is_armed = !strcmp(argv[1], "create");
	CHECK(mallctl("arenas.create", &arena, &size, &chosen, sizeof(void *)) == 0);
	free(malloc(100));
	is_armed = !strcmp(argv[1], "mallocx");
	void *block = mallocx(4 << 20, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);

	dallocx(block, MALLOCX_TCACHE_NONE);
	is_armed = !strcmp(argv[1], "purge");
	snprintf(name, sizeof(name), "arena.%u.purge", arena);
	CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0 && !is_armed);
	free(malloc(100));
	check_pause();
	return 0;
}
