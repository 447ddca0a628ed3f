/*
 * The figures of the call stacks. Any thread may call these, even in a signal handler, and none
 * waits for another. A thread pins a stack while it changes it, so that it is not replaced
 * meanwhile.
 */
#pragma once

#include "recorder/stack_table.h"

/*
 * A stack that has been replaced stands for the "(other)" of its kind. `thread` is the caller's
 * record, or 0 if it has none or may have interrupted one of these functions.
 *
 * A new block is added before it is counted in the rows, which may mark a peak.
 */
void stacks_add(struct stack_table *table, struct stack_handle handle, ref thread,
		const struct sample_weight *weight);

void stacks_remove(struct stack_table *table, struct stack_handle handle, ref thread,
		   const struct sample_weight *weight, const struct block_end *ending);

void stacks_add_inherited(struct stack_table *table, struct stack_handle handle, int64_t bytes);

/* Moves the figures of a stack that is being replaced to "(other)". */
void stacks_empty(struct stack_table *table, struct stack *stack);
