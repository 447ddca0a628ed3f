/*
 * Mixes the standard calls with the allocator's own names, as mimalloc and tcmalloc allow. The
 * build defines OWN_MALLOC, OWN_FREE and OWN_SIZE. It imports OWN_FREE only with FREES, and
 * OWN_SIZE only with MEASURES.
 */
#include <malloc.h>

#include "host.h"

__attribute__((weak)) void *OWN_MALLOC(size_t size);
__attribute__((weak)) void OWN_FREE(void *block);
__attribute__((weak)) size_t OWN_SIZE(const void *block);

static void mixed_calls(void)
{
	for (size_t size = 1; size < 4 << 20; size += size / 8 + 1) {
		void *block = take(size), *own = OWN_MALLOC(size);

		CHECK(own && malloc_usable_size(own) >= size);
		own = realloc(memset(own, 'o', malloc_usable_size(own)), size + 100);
		CHECK(own && is_filled(own, 'o', size) && is_filled(block, 'x', size));
		free(own);
#ifdef FREES
		OWN_FREE(block);
		char *line;

		CHECK(asprintf(&line, "%*zu", (int)(size % 1000), size) > 0);
		OWN_FREE(line);
#else
		free(block);
#endif
	}
}

#ifndef MEASURES
#define usable_size malloc_usable_size
#else
#define usable_size OWN_SIZE
#endif

/* The allocator says that the program may use this much, so it does. */
static void whole_blocks(void)
{
	for (size_t size = 1; size < 4 << 20; size += size / 8 + 1) {
		void *block = take(size);
		size_t usable = usable_size(block);

		block = tallied(realloc(memset(block, 'w', usable), 2 * usable), 0 /* it varies */);
		CHECK(is_filled(block, 'w', usable));
		free(block);
	}
}

SCENES(SCENE(mixed_calls), SCENE(whole_blocks));
