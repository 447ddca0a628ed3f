/*
 * jemalloc's own API, whose blocks may be mixed with malloc's. A program that finds these symbols
 * assumes that they work, so we implement them over any backend. If jemalloc is loaded but is not
 * the backend, it is a second heap, and the calls go to it uncounted.
 */
#include "preload/hooks/arenas.h"
#include "preload/track/alloc.h"

void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
size_t sallocx(const void *block, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);
size_t nallocx(size_t size, int flags);

enum { ALIGNMENT_BITS = 0x3f, ZERO_BIT = 0x40 };

static struct alloc_request request_of(size_t size, int flags, uintptr_t return_address)
{
	return (struct alloc_request){ size, (size_t)1 << (flags & ALIGNMENT_BITS),
				       flags & ZERO_BIT, flags & ~(ALIGNMENT_BITS | ZERO_BIT),
				       return_address };
}

static bool has_second_heap(void)
{
	backend_ensure();
	return backend.kind != BACKEND_JEMALLOC && backend.mallocx;
}

/*
 * If another interposer is the backend and calls jemalloc, jemalloc also holds blocks from malloc.
 * Those have our header.
 */
static bool is_in_second_heap(const void *block)
{
	return has_second_heap() && (backend.kind != BACKEND_OTHER || !header_find(block));
}

/* `block` is NULL for a new one. It is always inlined, so RETURN_ADDRESS is that of the hook. */
static ALWAYS_INLINE void *serve(void *block, size_t size, int flags)
{
	struct alloc_request request = request_of(size, flags, RETURN_ADDRESS);
	bool was_in_own_arena = tls.is_in_own_arena;

	if (unlikely(arenas_are_own(flags)))
		sampler_set_own_arena(true);
	block = block ? alloc_realloc(block, request) : alloc_block(request);
	tls.is_in_own_arena = was_in_own_arena;
	return block;
}

EXPORT void *mallocx(size_t size, int flags)
{
	if (has_second_heap())
		return backend.mallocx(size, flags);
	return serve(NULL, size, flags);
}

EXPORT void *rallocx(void *block, size_t size, int flags)
{
	if (is_in_second_heap(block))
		return backend.rallocx(block, size, flags);
	return serve(block, size, flags);
}

EXPORT size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
	if (is_in_second_heap(block))
		return backend.xallocx(block, size, extra, flags);
	return alloc_resize_in_place(block, extra, request_of(size, flags, RETURN_ADDRESS));
}

EXPORT size_t sallocx(const void *block, int flags)
{
	return is_in_second_heap(block) ? backend.sallocx(block, flags) : alloc_usable_size(block);
}

EXPORT void dallocx(void *block, int flags)
{
	if (is_in_second_heap(block))
		backend.dallocx(block, flags);
	else
		alloc_free(block, request_of(0, flags, 0).flags);
}

/* Some libraries call this, if they find it, on blocks that are malloc's. */
EXPORT void sdallocx(void *block, size_t size, int flags)
{
	(void)size;
	backend_ensure();
	if (backend.ahead && !backend.mallocx)
		backend.program_free(block);
	else
		dallocx(block, flags);
}

EXPORT size_t nallocx(size_t size, int flags)
{
	if (has_second_heap())
		return backend.nallocx(size, flags);
	return alloc_usable_size_for(request_of(size, flags, 0));
}
