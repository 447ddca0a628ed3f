/* Captures the calling thread's call stack, and finds or adds it in the ledger's table. */
#pragma once

#include "preload/sample/frames.h"
#include "preload/state/tls.h"
#include "preload/unwind/walk.h"

/* The second half of call_stack_capture. */
struct stack_handle call_stack_enter(struct process *process, struct walk *walk,
				     struct stack_key key, uintptr_t return_address);

/*
 * Walks the stack. On success it returns with the recorder lock held, so that the handle stays
 * valid. Returns false if the lock is stuck. `key` has the pool, the event and the kind. The caller
 * is in MODE_COUNTING.
 */
static ALWAYS_INLINE bool call_stack_capture(struct process *process, struct stack_key key,
					     uintptr_t return_address, struct stack_handle *handle)
{
	bool has_state = tls.state->thread;
	struct walk walk = { .addresses =
				     has_state ? tls.state->addresses : process->recorder.addresses,
			     .capacity = WALK_ADDRESSES };

	if (!has_state && !recorder_lock(&process->recorder))
		return false;
	walk_from_here(&walk, tls_stack_bounds());
	if (has_state && !recorder_lock(&process->recorder))
		return false;
	*handle = call_stack_enter(process, &walk, key, return_address);
	return true;
}
