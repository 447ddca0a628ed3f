/*
 * What a compiler makes of a C++ plugin whose operator new keeps a header before each block: it has
 * inlined operator delete, and left operator new as a call that the loader binds.
 */
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

enum { HEADER_BYTES = 32 };

void *operator_new(size_t size) __asm__("_Znwm");
void operator_delete(void *block) __asm__("_ZdlPv");

static void *release(void *block)
{
	free((char *)block - HEADER_BYTES);
	return NULL;
}

void operator_delete(void *block)
{
	release(block);
}

void *operator_new(size_t size)
{
	char *header = malloc(size + HEADER_BYTES);

	if (!header)
		abort();
	return (char *)memset(header, 'h', HEADER_BYTES) + HEADER_BYTES;
}

static void *allocate(void *size)
{
	return operator_new((size_t)size);
}

const struct plugin plugin = { .swap = release, .allocate = allocate };
