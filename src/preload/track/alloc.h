/* What the allocation hooks are made of: the fast path of a new block, and the general paths. */
#pragma once

#include "preload/backend/resolve.h"
#include "preload/backend/header.h"
#include "preload/state/tls.h"

#define RETURN_ADDRESS ((uintptr_t)__builtin_return_address(0))

/* jeprof hides our frames only while the hook's own, with its well-known name, is on the stack. */
static ALWAYS_INLINE void *keep_frame(void *block)
{
	__asm__ volatile("" : "+r"(block));
	return block;
}

/* Each takes the backend's pointer, completes the header there and returns the block. */
void *heap_tag_without_pass(struct header *header, uintptr_t return_address);

static ALWAYS_INLINE void *heap_tag(struct header *header, size_t size, uintptr_t return_address)
{
	const struct sites *sites = &caller.local->sites;

	header->size = size;
	if (unlikely(!site_serves(&sites->pass_key, return_address) ||
		     !pass_try_alloc(&sites->pass, one_block(size))))
		return heap_tag_without_pass(header, return_address);
	header->tag = sites->pass_key.tag;
	return header + 1;
}

/* The same after the backend's realloc of a plain block, whose header was `old`. */
void *heap_retag(struct header *header, uintptr_t return_address, struct header old);

struct heap_order {
	size_t size;
	size_t alignment; /* 0, or a power of two */
	bool zeroed;
	int flags; /* for jemalloc: its choice of arena and cache */
	uintptr_t return_address;
};

/* The general paths, for any size and any pointer. They set errno on failure. */
void *heap_alloc(struct heap_order order);
void *heap_realloc(void *block, struct heap_order order);
void heap_free(void *block, int flags);
size_t heap_usable_size(const void *block);

/* jemalloc's xallocx and nallocx. */
size_t heap_resize_in_place(void *block, size_t extra, struct heap_order order);
size_t heap_usable_size_for(struct heap_order order);
