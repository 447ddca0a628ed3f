/*
 * Ties a block's header to its stack: by a record, or when every block has a stack, mostly by a
 * handle in the header itself. The inline functions serve the common case of that, in which no
 * other thread writes to the stack's record, without a locked instruction.
 */
#pragma once

#include "preload/sample/python_frames.h"
#include "preload/sample/sampler.h"
#include "recorder/stack_table.h"

/*
 * The first adds a sampled block to its stack, and returns the low 48 bits of its header's size,
 * with SIZE_IS_SAMPLE if it has succeeded. The caller is in MODE_COUNTING. The second does the same
 * for a block that needs a record but no stack.
 */
uint64_t header_stack_take(struct process *process, const struct sample_request *request);
uint64_t header_stack_record_alone(const void *block, uint64_t size);

/* Takes a freed block out of its stack's figures. The caller may be in any mode. */
void header_stack_release(const struct header *header, bool is_temporary);

/*
 * A record for each block would cost memory and time. So only one in 2^this of a busy stack's
 * blocks gets one, and its size and lifetime stand for the others'.
 */
static ALWAYS_INLINE unsigned header_stack_stride_shift(const struct stack *stack)
{
	enum { LONGEST_SHIFT = 8 };
	uint64_t blocks = (uint64_t)counter_load(&stack->alloc.of[COUNT]) / COUNT_UNIT;

	return blocks >= 2 << LONGEST_SHIFT ? LONGEST_SHIFT :
					      63U - (unsigned)__builtin_clzl(blocks / 2 | 1);
}

/* Whether the next block is that one. The draw stays the same until header_stack_draw_again. */
static ALWAYS_INLINE bool header_stack_needs_record(const struct stack *stack)
{
	return unlikely(!(tls.random >> (63 - header_stack_stride_shift(stack)) >> 1));
}

static ALWAYS_INLINE void header_stack_draw_again(void)
{
	tls.random = tls.random * UINT64_C(6364136223846793005) + 1;
}

/* Returns what header_stack_take would, or 0 with nothing changed. */
static ALWAYS_INLINE uint64_t header_stack_try_add(struct thread_state *state,
						   const struct sample_request *request)
{
	if (unlikely(!state->last_stack))
		return 0;
	uint64_t hash = python_frames_hash(
		last_stack_update(state->last_stack, &tls.stack_bounds, request->stack.site));
	struct process *process = state->process;
	struct stack_table *table = &process->recorder.stacks;
	struct stack_handle handle;

	if (unlikely(!hash ||
		     !call_stack_recall(process, call_stack_key(process, &request->stack, hash),
					&handle)))
		return 0;
	struct stack *stack = ledger_at(table->ledger, handle.at);

	if (unlikely(!stack_has_sole_writer(stack, handle, request->stack.thread) ||
		     !header_can_hold(request->size, handle) || header_stack_needs_record(stack)))
		return 0;
	header_stack_draw_again();
	stack_raise_level(table, handle.at, stack, (amount){ COUNT_UNIT, (int64_t)request->size },
			  true);
	sampler_note_last_block(request);
	return header_pack_handle(request->size, handle);
}

/* For a block of this process with a handle. Returns false with nothing changed. */
static ALWAYS_INLINE bool header_stack_try_remove(const struct thread_state *state,
						  const struct header *header, bool is_temporary)
{
	struct stack_table *table = &state->process->recorder.stacks;
	struct stack_handle handle = header_handle(header);
	struct stack *stack = ledger_at(table->ledger, handle.at);

	if (unlikely(!stack_has_sole_writer(stack, handle, state->thread_at)))
		return false;
	stack_lower_level(table, handle.at, stack,
			  (amount){ COUNT_UNIT, (int64_t)header_short_size(header) }, true,
			  (struct block_end){ .is_temporary = is_temporary });
	return true;
}
