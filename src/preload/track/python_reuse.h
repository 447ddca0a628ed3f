/*
 * CPython keeps dead dicts, lists, tuples and floats in free lists, and reuses them without calling
 * its allocator. A line that leaks one then takes it from the list, and some other line, which
 * finds the list empty, allocates the next. So that line is not blamed, a sample is moved to a
 * stack without a line when its object dies. The types' destructors tell of that. The interpreter
 * drops many young objects without them, so each new sample is also looked at for a while.
 */
#pragma once

#include "preload/python/interpreter.h"

/* With the GIL. The others are for the allocators' wrappers. */
void python_reuse_wrap_destructors(const struct python *python);

/* At each end of the objects' countdown, once the next has begun. The object may be NULL. */
void python_reuse_watch(const void *object, size_t size);

/* For a sampled object that is about to be freed. NULL stands for all, if frees may have been
 * missed. */
void python_reuse_forget(const void *object);
