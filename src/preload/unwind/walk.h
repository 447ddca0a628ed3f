/*
 * Walks a call stack by the modules' .eh_frame. It takes no lock, uses no heap and about 1 KiB of
 * stack, and is safe in a signal handler. Wrong tables or a damaged stack end the walk early.
 */
#pragma once

#include <stddef.h>
#include <ucontext.h>

#include "base/os.h"
#include "preload/unwind/stack_memory.h"

struct walk {
	/*
	 * Innermost first. Each lies within a call instruction, so it is a return address less one,
	 * or it is where a signal stopped the thread.
	 */
	uintptr_t *addresses;
	uintptr_t *stack_pointers; /* NULL, or gets each frame's at that call */
	size_t capacity;
	size_t depth;
	bool is_complete; /* it has reached the thread's first frame */
	bool has_crossed_signal;
	bool is_copy; /* of the last stack: see last_stack.h */
};

/* No code can be in the null page or the kernel's half. */
static inline bool walk_may_be_code(uintptr_t address)
{
	return address - PAGE_BYTES < UINTPTR_MAX >> 8;
}

/* The caller sets `addresses` and `capacity`. The first address is in the caller. */
void walk_from_here(struct walk *walk, struct stack_bounds *bounds);

/* The first address is where the signal stopped the thread. */
void walk_from_signal(struct walk *walk, struct stack_bounds *bounds, const ucontext_t *context);
