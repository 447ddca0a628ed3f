/*
 * Finds a call stack's record, or adds one. Each kind of stack has a binary tree that is steered by
 * the bits of a stack's hash. The table has a limit in bytes. Past that, a new stack takes the
 * place of the one that holds least among the last few on its way down, whose figures go to
 * "(other)". So a leak that starts late finds room, and the sums over all stacks never change.
 *
 * Any thread may call these, and none waits for another.
 */
#pragma once

#include "recorder/stacks.h"

struct stack_key {
	ref pool, event;
	enum stack_kind kind;
	const frame_t *frames; /* innermost first */
	size_t depth;
	bool is_complete;
};

/* The handle's `at` is 0 if the ledger has no room even for "(other)". */
struct stack_handle stack_index_find(struct stack_table *table, const struct stack_key *key);
struct stack_handle stack_index_other(struct stack_table *table, enum stack_kind kind);

/* Lanes are never replaced, so they are made only while the table is less than half full. */
static inline bool stack_index_has_room_for_lanes(const struct stack_table *table)
{
	return table->used_bytes < table->limit_bytes / 2;
}

/* The thread's lane of a stack, made if need be. If there is no room, it is the stack itself. */
struct stack_handle stack_index_lane(struct stack_table *table, struct stack_handle stack,
				     ref thread);

/* Reads up to MAX_STACK_DEPTH frames from any ledger, and returns how many. */
size_t stack_index_read_frames(const struct ledger_view *view, const struct stack *stack,
			       frame_t *frames);
