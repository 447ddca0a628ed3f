/*
 * The common case when every block has a stack: the stack is known, no other thread writes to its
 * record, and the block needs no record of its own. It takes no locked instruction. All other cases
 * are sampler.h's. The caller is in MODE_COUNTING.
 */
#pragma once

#include "preload/sample/python_frames.h"
#include "preload/sample/sampler.h"
#include "recorder/stack_level.h"

/*
 * A record for each block would cost memory and time. So only one in 2^this of a busy stack's
 * blocks gets one, and its size and lifetime stand for the others'.
 */
static ALWAYS_INLINE unsigned every_block_stride_shift(const struct stack *stack)
{
	enum { LONGEST_SHIFT = 8 };
	uint64_t blocks = (uint64_t)counter_load(&stack->alloc.of[COUNT]) / COUNT_UNIT;

	return blocks >= 2 << LONGEST_SHIFT ? LONGEST_SHIFT :
					      63U - (unsigned)__builtin_clzl(blocks / 2 | 1);
}

/* Whether the next block is that one. The draw stays the same until every_block_draw_again. */
static ALWAYS_INLINE bool every_block_needs_record(const struct stack *stack)
{
	return unlikely(!(tls.random >> (63 - every_block_stride_shift(stack)) >> 1));
}

static ALWAYS_INLINE void every_block_draw_again(void)
{
	tls.random = tls.random * UINT64_C(6364136223846793005) + 1;
}

/* Returns what sampler_take_for_header would, or 0 with nothing changed. */
static ALWAYS_INLINE uint64_t every_block_try_add(struct thread_state *state,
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
		     !header_can_hold(request->size, handle) || every_block_needs_record(stack)))
		return 0;
	every_block_draw_again();
	stack_raise_level(table, handle.at, stack, (amount){ COUNT_UNIT, (int64_t)request->size },
			  true);
	sampler_note_last_block(request);
	return header_pack_handle(request->size, handle);
}

/* For a block of this process with a handle. Returns false with nothing changed. */
static ALWAYS_INLINE bool every_block_try_remove(const struct thread_state *state,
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
