#include "preload/track/mappings.h"

#include "preload/backend/resolve.h"
#include "preload/dump/survey.h"
#include "preload/sample/call_stack.h"
#include "preload/state/config.h"
#include "preload/track/enter.h"
#include "preload/track/event.h"

/* A smaller block gets a range only if it has a mapping of its own. */
enum { RECORDED_BLOCK_BYTES = 1 << 20 };

enum { QUEUE_SLOTS = 512 };

/* One call that maps or unmaps a range. */
struct call {
	struct range_change change;
	bool adds;
	uintptr_t return_address;
};

/* jemalloc maps memory before the process has a ledger. Such calls wait here, in order. */
static LARGE_DATA struct {
	_Atomic bool is_filled;
	struct call call;
} queue[QUEUE_SLOTS];
static _Atomic uint32_t queue_length;

static _Atomic uint64_t stamps;

uint64_t mappings_stamp(void)
{
	return ++stamps;
}

static bool is_on(void)
{
	backend_ensure();
	return config.options.mappings &&
	       !(process_peek() && process_ledger(process_peek())->extension->detach_ns);
}

static void enqueue(const struct call *call)
{
	uint32_t number = queue_length++;

	if (number >= QUEUE_SLOTS)
		return;
	queue[number].call = *call;
	queue[number].is_filled = true;
}

static struct stack_handle stack_of(struct process *process, const struct call *call,
				    bool is_queued)
{
	const struct thread *thread = tls.state->thread;
	ref pool = thread			? thread->named_pool :
		   tls.unrecorded_in == process ? tls.unrecorded_pool :
						  0;
	struct stack_request request = {
		.pool = pool && !is_queued ? pool : process_ledger(process)->overflow_pool,
		.event = event_of_call(process, call->return_address),
		.kind = call->change.stack_kind,
		.site.return_address = call->return_address,
		.is_past = is_queued,
	};

	return call_stack_find(process, &request);
}

static void apply(struct process *process, struct call *call, bool is_queued)
{
	if (call->adds && call->change.kind == RANGE_OF_PROGRAM)
		call->change.stack = stack_of(process, call, is_queued);
	if (call->adds)
		ranges_add(&process->recorder.ranges, &call->change);
	else
		ranges_remove(&process->recorder.ranges, &call->change);
}

void mappings_catch_up(struct process *process)
{
	uint32_t count = queue_length;

	if (likely(!count))
		return;
	process_finish_inheritance(process);
	for (uint32_t i = 0; i < count && i < QUEUE_SLOTS; i++) {
		struct call call = queue[i].call;

		if (queue[i].is_filled && atomic_exchange(&queue[i].is_filled, false))
			apply(process, &call, true);
	}
	if (count > QUEUE_SLOTS)
		ledger_mark_degraded(process_ledger(process), DEGRADED_MAPPINGS);
	atomic_compare_exchange_strong(&queue_length, &count, 0);
}

/*
 * Returns the process, ready for a change of its ranges. Only a call of the program's own makes the
 * ledger and the thread's record, since the allocator's threads and exiting ones come here too.
 */
static struct process *prepare(bool is_of_program)
{
	if ((is_of_program || queue_length > QUEUE_SLOTS / 2) && !tls.state->thread)
		enter_and_leave();
	struct process *process = process_peek();

	if (process) {
		process_keep_history(process);
		process_finish_inheritance(process);
		mappings_catch_up(process);
	}
	return process;
}

static void record(struct call *call)
{
	bool is_of_program = call->adds && call->change.kind == RANGE_OF_PROGRAM;
	struct process *process = prepare(is_of_program);

	if (!process) {
		enqueue(call);
		return;
	}
	apply(process, call, false);
	if (is_of_program && !call->change.is_move && tls.mode == MODE_OUTSIDE)
		survey_if_due(process);
}

/* An allocator that is built into the executable cannot be told from the program. */
static enum range_kind kind_for(uintptr_t return_address)
{
	bool is_allocator = tls.mode == MODE_IN_BACKEND ||
			    (module_holds(&backend.code, return_address) && backend.code.path[0]);

	return is_allocator ? RANGE_OF_ALLOCATOR : RANGE_OF_PROGRAM;
}

/* Returns the stack that it was charged to. */
static struct stack_handle add(struct range_change change, uintptr_t return_address)
{
	struct call call = { change, true, return_address };

	call.change.kind = kind_for(return_address);
	call.change.stamp = mappings_stamp();
	call.change.stack = (struct stack_handle){ 0 };
	record(&call);
	return call.change.stack;
}

void mappings_add(struct range_change change, uintptr_t return_address)
{
	if (is_on() && change.start < change.end)
		add(change, return_address);
}

static void remove_range(uintptr_t start, uintptr_t end, uint64_t stamp, bool is_move)
{
	if (start < end)
		record(&(struct call){
			.change = {
				.start = start, .end = end, .stamp = stamp, .is_move = is_move } });
}

void mappings_remove(uintptr_t start, uintptr_t end, uint64_t stamp)
{
	if (is_on())
		remove_range(start, end, stamp, false);
}

struct old_mapping mappings_before_move(uintptr_t start, bool stays)
{
	struct old_mapping old = { .start = start, .stays = stays };
	struct process *process = is_on() ? prepare(true) : NULL;

	if (!process || !ranges_find_after(&process->recorder.ranges, start, &old.first))
		old.first = (struct range_change){ .start = UINTPTR_MAX };
	old.first.stamp = mappings_stamp();
	return old;
}

/* From Linux 6.17 on, one call can move several mappings, and leaves the gaps between them alone.
 */
static void move_each(const struct old_mapping *old, uintptr_t end, uintptr_t start,
		      uintptr_t return_address)
{
	struct range_change part;

	for (uintptr_t at = old->start;
	     at < end && process_peek() &&
	     ranges_find_after(&process_peek()->recorder.ranges, at, &part) && part.start < end;) {
		uintptr_t from = part.start > at ? part.start : at;

		at = part.end < end ? part.end : end;
		if (part.stamp >= old->first.stamp)
			continue;
		if (!old->stays)
			remove_range(from, at, old->first.stamp, false);
		part.start = from - old->start + start;
		part.end = at - old->start + start;
		add(part, return_address);
	}
}

/* As after a realloc, the whole new range is charged to the call stack of this call. */
void mappings_move(const struct old_mapping *old, size_t old_bytes, uintptr_t start, size_t bytes,
		   uintptr_t return_address)
{
	bool is_known = old->first.start <= old->start;
	size_t page_bytes = is_known && old->first.page_shift ? (size_t)1 << old->first.page_shift :
								os_page_bytes();
	uintptr_t old_end = old->start + ROUND_UP(old_bytes, page_bytes);
	struct range_change change = old->first;

	if (!is_on())
		return;
	change.start = start;
	change.end = start + ROUND_UP(bytes, page_bytes);
	change.is_move = true;
	if (change.end - start == old_end - old->start && start != old->start &&
	    old->first.start < old_end && (!is_known || old->first.end < old_end)) {
		move_each(old, old_end, start, return_address);
		return;
	}
	if (!old->stays)
		remove_range(old->start, old_end, old->first.stamp, true);
	/* A mapping that we have not seen stays unseen, but it replaces others. */
	if (!is_known && kind_for(return_address) == RANGE_OF_PROGRAM)
		remove_range(change.start, change.end, mappings_stamp(), false);
	struct stack_handle stack = is_known || kind_for(return_address) == RANGE_OF_ALLOCATOR ?
					    add(change, return_address) :
					    (struct stack_handle){ 0 };

	if (process_peek()) {
		ranges_end_move(&process_peek()->recorder.ranges, old->first.stack);
		ranges_end_move(&process_peek()->recorder.ranges, stack);
		if (tls.mode == MODE_OUTSIDE)
			survey_if_due(process_peek());
	}
}

static void record_block(const void *block, size_t size, bool adds)
{
	if (config.options.mappings)
		record(&(struct call){ .change = { .start = (uintptr_t)block,
						   .end = (uintptr_t)block + size,
						   .stamp = mappings_stamp(),
						   .kind = RANGE_OF_BLOCK },
				       .adds = adds });
}

static bool needs_range(const void *block, size_t offset, size_t size)
{
	/* glibc marks a chunk that has a mapping of its own in the word before it. */
	enum { IS_MMAPPED = 2 };
	const uint64_t *base = (const void *)((const char *)block - offset);

	return size >= RECORDED_BLOCK_BYTES ||
	       (backend.kind == BACKEND_GLIBC && base[-1] & IS_MMAPPED);
}

void mappings_add_block(const void *block, size_t offset, size_t size)
{
	if (needs_range(block, offset, size))
		record_block(block, size, true);
}

void mappings_remove_block(const void *block, size_t offset, size_t size)
{
	if (needs_range(block, offset, size))
		record_block(block, size, false);
}

void mappings_remove_range_of_block(const void *block, size_t size)
{
	record_block(block, size, false);
}
