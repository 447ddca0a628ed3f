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
