/*
 * Scratch memory that is released all at once. It comes from mmap, never from the heap, so it can
 * be used in a signal handler. One thread at a time. A zeroed arena is ready for use.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena {
	char *next;
	size_t left_bytes;
	struct arena_block *blocks;
	bool is_dirty; /* the memory at `next` came from the caller, and may not be zero */
	bool failed;   /* some request was refused, so callers may check once, at the end */
};

/* Allocates from `memory` until that runs out. It must be aligned to 16, and need not be zero. */
void arena_start_with(struct arena *arena, void *memory, size_t bytes);

/* Zeroed and aligned to 16, or NULL. */
void *arena_array(struct arena *arena, size_t count, size_t item_bytes);

/* A copy of `text`, or "" if there is no memory. */
const char *arena_text(struct arena *arena, const char *text);

void arena_release(struct arena *arena);
