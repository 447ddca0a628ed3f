/* A plugin that frees malloc's blocks by the allocator's own name, which the build defines. */
#include <stdlib.h>

#include "plugin.h"

void OWN_FREE(void *block);

static void *release(void *block)
{
	OWN_FREE(block);
	return NULL;
}

static void *allocate(void *size)
{
	return malloc((size_t)size);
}

const struct plugin plugin = { .swap = release, .allocate = allocate };
