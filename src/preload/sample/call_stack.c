#include "preload/sample/call_stack.h"

#include "preload/sample/frames.h"
#include "preload/sample/python_frames.h"
#include "preload/state/tls.h"
#include "preload/unwind/walk.h"
#include "recorder/stack_index.h"

/* A thread gets a lane of a stack that has had this many blocks. */
enum { BUSY_STACK_BLOCKS = 256 };

/* "(other)" is not remembered, since the stack may find room next time. */
static void remember(struct process *process, uint64_t key, struct stack_handle handle)
{
	if (handle.at && ((struct stack *)ledger_at(process_ledger(process), handle.at))->id > 0)
		process_remember(process, key, (uint64_t)handle.generation << 32 | handle.at);
}

static struct stack_handle find_frames(struct process *process, const struct stack_request *request,
				       struct scratch *scratch, struct walk *walk,
				       uint64_t memo_key)
{
	struct stack_key key = { request->pool, request->event, request->kind,
				 .frames = scratch->addresses };
	bool is_whole = frames_from_walk(process, scratch, walk);

	/* Even if no word of the stack could be read, the hook knows its caller. */
	if (!walk->depth) {
		scratch->addresses[walk->depth++] = request->site.return_address - 1;
		frames_from_walk(process, scratch, walk);
		is_whole = false;
	}
	key.depth = walk->depth < MAX_STACK_DEPTH ? walk->depth : MAX_STACK_DEPTH;
	key.is_complete = is_whole && walk->is_complete && key.depth == walk->depth;
	struct stack_handle handle = stack_index_find(&process->recorder.stacks, &key);

	if (is_whole)
		remember(process, memo_key, handle);
	return handle;
}

/* `*key` is 0 unless the caller has updated the thread's last stack and looked for a memo. */
static NOINLINE struct stack_handle find_by_walk(struct process *process,
						 const struct stack_request *request, uint64_t *key)
{
	struct scratch *scratch = process_take_scratch(process);
	struct stack_handle handle = { 0 };

	if (!scratch)
		return stack_index_other(&process->recorder.stacks, request->kind);
	struct walk walk = { .addresses = scratch->addresses,
			     .stack_pointers = python_in_use ? scratch->stack_pointers : NULL,
			     .capacity = WALK_ADDRESSES };
	bool has_looked = *key;

	if (has_looked)
		last_stack_copy(tls.state->last_stack, &walk);
	else if (!request->is_past)
		walk_from_here(&walk, tls_stack_bounds());
	const struct python *python = walk.stack_pointers ? python_frames_running(&walk) : NULL;

	if (!has_looked) {
		uint64_t hash = walk.is_complete;

		for (size_t i = 0; i < walk.depth; i++)
			hash = hash_add(hash, walk.addresses[i]);
		*key = call_stack_key(process, request,
				      python ? python_hash_frames(python, hash) : hash);
	}
	if (has_looked || !call_stack_recall(process, *key, &handle)) {
		if (python)
			python_frames_add(process, python, scratch, &walk);
		handle = find_frames(process, request, scratch, &walk, *key);
	}
	process_give_scratch(process, scratch);
	return handle;
}

static NOINLINE struct stack_handle prefer_lane(struct process *process, struct stack_handle handle,
						ref thread, uint64_t key)
{
	struct stack_table *table = &process->recorder.stacks;
	const struct stack *stack = ledger_at(table->ledger, handle.at);

	if (stack->alloc.of[COUNT] < (int64_t)BUSY_STACK_BLOCKS * COUNT_UNIT ||
	    (!stack->next_lane && !stack_index_has_room_for_lanes(table)))
		return handle;
	struct stack_handle lane = stack_index_lane(table, handle, thread);

	if (lane.at != handle.at)
		remember(process, key, lane);
	return lane;
}

static ALWAYS_INLINE uint64_t hash_by_last_stack(struct call_site site)
{
	struct thread_state *state = tls.state;

	if (unlikely(!state->last_stack) &&
	    !os_map_once((void *_Atomic *)&state->last_stack, sizeof(*state->last_stack), true))
		return 0;
	return last_stack_update(state->last_stack, &tls.stack_bounds, site);
}

struct stack_handle call_stack_find(struct process *process, const struct stack_request *request)
{
	bool has_python = python_in_use;
	uint64_t hash = request->thread ? python_frames_hash(hash_by_last_stack(request->site)) : 0;
	uint64_t key = hash ? call_stack_key(process, request, hash) : 0;
	struct stack_handle handle;

	if (!key || !call_stack_recall(process, key, &handle))
		handle = find_by_walk(process, request, &key);
	/* That walk may have been the first to meet Python, and so lack its frames. */
	if (unlikely(!has_python && python_in_use)) {
		key = 0;
		handle = find_by_walk(process, request, &key);
	}
	if (!__libc_single_threaded && request->thread && handle.at &&
	    !stack_usage_of(ledger_at(process_ledger(process), handle.at))->base)
		return prefer_lane(process, handle, request->thread, key);
	return handle;
}
