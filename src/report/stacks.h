/*
 * The call stacks of a snapshot, and their frames.
 * Names are found on first use and kept in the snapshot, even in one that is passed as const, so
 * only one thread at a time may use a snapshot. Uses no heap, and is safe in a signal handler.
 */
#pragma once

#include "report/snapshot.h"

extern const char *const runtime_names[RUNTIMES];

/*
 * For the readers: the snapshot's one frame like `key`, or NULL without memory. A native frame is
 * { module, offset }; with no module, it becomes a JIT frame. A Python frame is { runtime,
 * function, file, line }. Text is not copied.
 */
struct frame *frame_intern(struct snapshot *snapshot, struct frame key);

/* Finds the names of a frame, and of those that it was inlined into. Returns the frame. */
const struct frame *frame_named(const struct snapshot *snapshot, const struct frame *frame);

enum frame_role frame_role(const struct snapshot *snapshot, const struct frame *frame);

/* The stacks of the heap, of Python's objects and of the mappings, as one list. */
size_t stack_count(const struct snapshot *snapshot);
struct call_stack *stack_at(const struct snapshot *snapshot, size_t index);

/* The three tables share one series of ids. NULL if there is no such stack. */
struct call_stack *stack_find(const struct snapshot *snapshot, int64_t id);

/* The table of the row that begins with this stack. */
enum table_id stack_table(const struct snapshot *snapshot, const struct call_stack *stack);

/* Goes outwards through a stack. Each call of frame_walk_next() sets `frame`. */
struct frame_walk {
	const struct snapshot *snapshot;
	const struct call_stack *stack;
	const struct frame *frame; /* named; inlined functions are frames of their own */
	size_t depth;
};

static inline struct frame_walk frame_walk_of(const struct snapshot *snapshot,
					      const struct call_stack *stack)
{
	return (struct frame_walk){ snapshot, stack, NULL, 0 };
}

bool frame_walk_next(struct frame_walk *walk);

struct stack_frame_row frame_row(const struct frame *frame, int64_t stack_id, int64_t depth);

/* Goes through the rows of TABLE_STACK_FRAMES, by stack and depth. It starts zeroed. */
struct frame_rows {
	struct stack_frame_row row;
	struct frame_walk walk;
	size_t next[3]; /* in each table of stacks */
};

bool frame_rows_next(const struct snapshot *snapshot, struct frame_rows *rows);
