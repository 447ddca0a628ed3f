#include "preload/sample/call_stack.h"

struct stack_handle call_stack_enter(struct process *process, struct walk *walk,
				     struct stack_key key, uintptr_t return_address)
{
	key.frames = walk->addresses;
	key.depth =
		frames_from_addresses(process, walk->addresses, walk->depth, &walk->is_complete);
	key.is_complete = walk->is_complete && key.depth <= MAX_STACK_DEPTH;
	if (key.depth > MAX_STACK_DEPTH)
		key.depth = MAX_STACK_DEPTH;
	/* Even if no word of the stack could be read, the hook knows its caller. */
	if (!key.depth) {
		walk->addresses[0] = return_address - 1;
		key.depth = frames_from_addresses(process, walk->addresses, 1, &key.is_complete);
	}
	return stacks_find(&process->recorder.stacks, &key);
}
