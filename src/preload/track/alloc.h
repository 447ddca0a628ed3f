/*
 * The general paths of the allocation hooks, which handle every size, header layout and mode.
 */
#pragma once

#include "preload/backend/layout.h"
#include "preload/backend/resolve.h"
#include "preload/track/blocks.h"
#include "preload/track/light.h"

/*
 * Prevents a tail call. jeprof leaves our frames out of a profile only if the frame of the hook
 * itself, such as malloc, is still on the stack.
 */
static ALWAYS_INLINE void *keep_frame(void *block)
{
	OPAQUE(block);
	return block;
}

/*
 * Where malloc and free go for a block that has no usual header and concerns no sample. In light
 * mode these become the backend's own, so that a hook is one test and a jump.
 */
extern struct alloc_next {
	void *(*malloc)(size_t size);
	void (*free)(void *block);
} alloc_next __attribute__((visibility("hidden")));

/* The general paths, for any size and any pointer. They set errno on failure. */
void *alloc_block(struct alloc_request request);
void *alloc_realloc(void *block, struct alloc_request request);
void alloc_free(void *block, int flags);
size_t alloc_usable_size(const void *block);

/* Counts the free of a block that the backend has taken back by itself, given a copy of its header.
 */
void alloc_note_discarded(void *block, struct header header);

/* jemalloc's xallocx and nallocx. */
size_t alloc_resize_in_place(void *block, size_t extra, struct alloc_request request);
size_t alloc_usable_size_for(struct alloc_request request);

/* For a size of 0 or above the hook's limit, and for any size before the backend is resolved. */
void *alloc_other_size(size_t size, bool zeroed, uintptr_t return_address);
