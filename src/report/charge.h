/*
 * The one rule for the frame that a call stack is charged to, and for the frames that are shown.
 * Uses no heap, and is safe in a signal handler.
 */
#pragma once

#include "report/stacks.h"

/* All C++ and Rust threads that have no name share this pool. */
#define STD_THREAD_POOL "std::thread"

/*
 * The frame that answers for the stack's memory, or NULL if it has no frames. Sets the stack's
 * function, file and line. The function is never NULL afterwards: it may be "module+0xOFFSET",
 * "(other)" or "(unknown)".
 *
 * In a stack with Python or named JIT frames, that is the innermost of those in the application,
 * or else in a package, or else in the standard library. In any other, it is the innermost frame
 * outside the allocator and the standard libraries.
 */
const struct frame *stack_charge(const struct snapshot *snapshot, const struct call_stack *stack);

/* A walk whose first frame will be the one that is charged. */
struct frame_walk frame_walk_from_charged(const struct snapshot *snapshot,
					  const struct call_stack *stack);

enum { MOST_CALLED = 3, MOST_SHOWN = 16 };

/* What a person is shown of a stack, innermost first. */
struct shown_frames {
	const struct frame *list[MOST_CALLED + MOST_SHOWN];
	size_t count;
	/* Before this one comes what it called, such as setenv or numpy; after it, its callers. */
	size_t charged;
};

/* `most` counts the charged frame and its callers. What leads up to main is left out. */
struct shown_frames stack_shown(const struct snapshot *snapshot, const struct call_stack *stack,
				size_t most);

/* For a whole stack of the pool std::thread, the function that its thread runs; or NULL. */
const struct frame *stack_thread_function(const struct snapshot *snapshot,
					  const struct call_stack *stack);

/* Whether CPython has mapped it for its small objects. */
bool mapping_is_python_arena(const struct mapping_row *mapping);

/* Whether a file that would have named one of its frames was not found. The warnings say which. */
bool stack_lacks_names(const struct snapshot *snapshot, const struct call_stack *stack);

/* If the stack's JIT frames have no names: whole sentences on how to get them. Otherwise NULL. */
const char *stack_jit_remedy(const struct snapshot *snapshot, const struct call_stack *stack);
