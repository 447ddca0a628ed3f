/*
 * Reads the calling thread's Python frames, which cannot change while it is in the allocator, with
 * or without the GIL. It takes no lock, allocates nothing and changes no reference count. The
 * kernel is asked about each page before it is read, and each object's type is checked, so a frame
 * that is half made or already freed does no harm.
 */
#pragma once

#include "preload/python/interpreter.h"

/* Innermost first. A frame's memory lies between its stack pointer and the next one. */
struct native_stack {
	const uintptr_t *addresses, *stack_pointers;
	size_t depth;
	bool was_hashed_quickly; /* so what python_hash_frames_quickly has read can be read again */
};

enum { PYTHON_FUNCTION_BYTES = 256, PYTHON_FILE_BYTES = 512 };

struct python_frame {
	const char *function, *file; /* in UTF-8, and valid only during the visit */
	uint32_t line;		     /* 0 if it is not known */
	/* The call of the evaluation loop that runs it, or the depth if none is seen. */
	size_t native;
	uint64_t place; /* frames with the same hash here have the same names and line */
};

/* A frame is read and given to `take` only if `takes_known` has returned false. */
struct python_visitor {
	bool (*takes_known)(uint64_t place, size_t native, void *context);
	void (*take)(const struct python_frame *frame, void *context);
	void *context;
	size_t most_frames;
};

/*
 * Adds to a hash what tells the thread's frames from all others that have been read, at a small
 * part of the cost of reading them. The second asks the kernel nothing while the thread has the
 * GIL.
 */
uint64_t python_hash_frames(const struct python *python, uint64_t hash);
uint64_t python_hash_frames_quickly(const struct python *python, uint64_t hash);

/* Visits the frames, innermost first. Returns whether the thread holds the GIL. */
bool python_read_frames(const struct python *python, const struct native_stack *native,
			const struct python_visitor *visitor);
