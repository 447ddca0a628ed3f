/* Tells a dead object that waits in one of CPython's free lists from a live one. */
#pragma once

#include "preload/python/interpreter.h"

/* Those lists are for tuples of up to 20 items, and for a few small types of one size. */
static inline bool python_may_enter_free_list(size_t size)
{
	return size % sizeof(void *) == 0 && size >= 24 && size <= 208;
}

/* Whether the thread runs the main interpreter, in a build with a GIL. Call it in an allocator. */
bool python_holds_main_gil(const struct python *python);

/* For a block of such a size that is still allocated. */
bool python_is_in_free_list(const struct python *python, const void *block, size_t size);
