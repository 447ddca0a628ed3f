/*
 * libc's aliases for its allocation functions, such as __libc_malloc. An interposer that comes
 * after us may call them to reach libc. Sending those calls to our hooks would recurse for ever, so
 * in that case they go to libc.
 */
#include <malloc.h>
#include <stdlib.h>

#include "base/os.h"
#include "preload/backend/resolve.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_valloc(size_t size);
void *__libc_pvalloc(size_t size);
void __libc_free(void *block);

/* `name` binds to our own hook. It is a tail call, so the hook sees the real return address. */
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
	return ALIAS(memalign)(os_page_bytes(), size);
}

EXPORT void *__libc_pvalloc(size_t size)
{
	size_t page = os_page_bytes();

	return ALIAS(memalign)(page, size > SIZE_MAX - page ? size : ROUND_UP(size, page));
}

EXPORT void __libc_free(void *block)
{
	ALIAS(free)(block);
}
