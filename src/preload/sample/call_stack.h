/* Captures the calling thread's call stack, and finds or adds it in the ledger's table. */
#pragma once

#include "preload/state/process.h"
#include "preload/unwind/last_stack.h"

struct stack_request {
	ref pool, event;
	enum stack_kind kind;
	ref thread;   /* set only if every block has a stack, and the thread has a record */
	bool is_past; /* the call has returned, so only its return address is known */
	struct call_site site; /* without `thread`, only the return address matters */
};

/* The handle's `at` is 0 if there is no memory. Without `thread`, it is safe in a signal handler.
 */
struct stack_handle call_stack_find(struct process *process, const struct stack_request *request);

/* A memo leads from a hash of the addresses to the stack, so most samples convert no frame. */
static ALWAYS_INLINE uint64_t call_stack_key(const struct process *process,
					     const struct stack_request *request, uint64_t hash)
{
	uint64_t owner = ((uint64_t)request->pool << 22 | request->event) ^
			 (uint64_t)(request->thread + request->kind) << 42;

	return process_code_key(process, MEMO_STACK, hash ^ owner);
}

static ALWAYS_INLINE bool call_stack_recall(struct process *process, uint64_t key,
					    struct stack_handle *handle)
{
	uint64_t value;

	if (!process_recall(process, key, &value))
		return false;
	*handle = (struct stack_handle){ (ref)value, (uint32_t)(value >> 32) };
	return stacks_is_current(&process->recorder.stacks, *handle);
}
