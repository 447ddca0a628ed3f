/*
 * libc's second names for its allocator. An interposer that comes after us may use them to reach
 * libc, and would be sent round in a circle: in that case they stay libc's.
 */
#include <malloc.h>
#include <stdlib.h>

#include "preload/backend/resolve.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_valloc(size_t size);
void *__libc_pvalloc(size_t size);
void __libc_free(void *block);

/* The library is linked to its own hooks. The call is a jump, so they see the real caller. */
#define ALIAS(name) (backend_ensure(), backend.kind == BACKEND_OTHER ? NEXT(__libc_##name) : (name))

EXPORT void *__libc_malloc(size_t size)
{
	return ALIAS(malloc)(size);
}

EXPORT void *__libc_calloc(size_t count, size_t size)
{
	return ALIAS(calloc)(count, size);
}

EXPORT void *__libc_realloc(void *block, size_t size)
{
	return ALIAS(realloc)(block, size);
}

EXPORT void *__libc_memalign(size_t alignment, size_t size)
{
	return ALIAS(memalign)(alignment, size);
}

EXPORT void *__libc_valloc(size_t size)
{
	return ALIAS(valloc)(size);
}

EXPORT void *__libc_pvalloc(size_t size)
{
	return ALIAS(pvalloc)(size);
}

EXPORT void __libc_free(void *block)
{
	ALIAS(free)(block);
}
