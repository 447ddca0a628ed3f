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
	struct range_change moved_from; /* empty except for mremap */
	bool adds, lacks_kind;
	uintptr_t return_address;
};

/*
 * The calls of threads that could not take the recorder lock wait here, in order. It is static,
 * because jemalloc maps memory before the process has a ledger.
 */
static struct {
	_Atomic uint32_t next_to_fill, next_to_apply;
	_Atomic bool has_overflowed;
	_Atomic int64_t vain_wait_ns; /* the longest wait for a lock that is still held */
	struct {
		_Atomic bool is_filled;
		struct call call;
	} slots[QUEUE_SLOTS];
} queue;

_Atomic uint32_t mappings_waiting;

static _Atomic uint64_t stamps;

uint64_t mappings_stamp(void)
{
	return ++stamps;
}

static bool is_on(void)
{
	backend_ensure();
	config_ensure();
	return config.options.mappings;
}

static void enqueue(const struct call *call)
{
	uint32_t number = queue.next_to_fill;

	do {
		if (number - queue.next_to_apply >= QUEUE_SLOTS) {
			queue.has_overflowed = true;
			return;
		}
	} while (!atomic_compare_exchange_weak(&queue.next_to_fill, &number, number + 1));
	mappings_waiting++;
	queue.slots[number % QUEUE_SLOTS].call = *call;
	queue.slots[number % QUEUE_SLOTS].is_filled = true;
}

static void apply(struct recorder *recorder, const struct call *call)
{
	if (call->adds) {
		ranges_replace(&recorder->ranges, &recorder->stacks, &call->moved_from,
			       &call->change);
		return;
	}
	ranges_remove(&recorder->ranges, &recorder->stacks, &call->moved_from);
	ranges_remove(&recorder->ranges, &recorder->stacks, &call->change);
}

/* Under the recorder lock. */
static const struct range *range_at(struct process *process, uintptr_t address)
{
	return ranges_find(&process->recorder.ranges, process_ledger(process), address);
}

/* For a queued mremap. Another thread may have used the old address since, and we must guess. */
static enum stack_kind kind_of_moved(struct process *process, const struct range_change *from)
{
	const struct range *range = range_at(process, from->start);

	return range && range->stamp < from->stamp ? range->stack_kind : STACK_OF_ANONYMOUS;
}

/* The stack of a queued call was not walked, so it has one frame: the call site. */
static struct stack_handle stack_of_waiting(struct process *process, const struct call *call)
{
	struct ledger *ledger = process_ledger(process);
	uintptr_t address = call->return_address - 1;
	struct stack_key key = { ledger->overflow_pool,
				 ledger->overflow_event,
				 call->change.stack_kind,
				 &address,
				 0,
				 false };

	key.depth = frames_from_addresses(process, &address, 1, &key.is_complete);
	return stacks_find(&process->recorder.stacks, &key);
}

/*
 * Under the recorder lock. A slot that is still being filled does not hold up the later ones: its
 * call has not returned to the program, so no later call can depend on it.
 */
static void apply_waiting(struct process *process)
{
	const uint32_t end = queue.next_to_fill;

	for (uint32_t number = queue.next_to_apply; number != end; number++) {
		struct call *call = &queue.slots[number % QUEUE_SLOTS].call;

		if (!queue.slots[number % QUEUE_SLOTS].is_filled)
			continue;
		if (call->change.end) {
			if (call->lacks_kind)
				call->change.stack_kind = kind_of_moved(process, &call->moved_from);
			if (call->adds && call->change.kind == RANGE_OF_PROGRAM)
				call->change.stack = stack_of_waiting(process, call);
			apply(&process->recorder, call);
			call->change.end = 0;
			mappings_waiting--;
		}
		if (number == queue.next_to_apply) {
			queue.slots[number % QUEUE_SLOTS].is_filled = false;
			queue.next_to_apply++;
		}
	}
	if (queue.has_overflowed)
		ledger_mark_degraded(process_ledger(process), DEGRADED_MAPPINGS);
}

void mappings_catch_up(struct process *process)
{
	if (!recorder_lock(&process->recorder))
		return;
	apply_waiting(process);
	lock_release(&process->recorder.lock);
}

/* Only the forking thread exists in the child, so a slot that another was filling is emptied. */
void mappings_after_fork(void)
{
	/* A needless store would copy a page, in a child that may only call exec. */
	if (!mappings_waiting && queue.next_to_apply == queue.next_to_fill)
		return;
	mappings_waiting = 0;
	for (uint32_t number = queue.next_to_apply; number != queue.next_to_fill; number++) {
		if (!queue.slots[number % QUEUE_SLOTS].is_filled) {
			queue.slots[number % QUEUE_SLOTS].call.change.end = 0;
			queue.slots[number % QUEUE_SLOTS].is_filled = true;
		}
		mappings_waiting += queue.slots[number % QUEUE_SLOTS].call.change.end != 0;
	}
}

static bool comes_free(struct lock *lock, int64_t patience_ns)
{
	if (!atomic_load_explicit(&lock->holder, memory_order_relaxed))
		return true;
	if (!lock_try(lock) && !lock_take_within(lock, patience_ns))
		return false;
	lock_release(lock);
	return true;
}

/*
 * A garbage collector stops the other threads wherever they are, and may then map memory. So this
 * checks that none has been stopped with a lock that we may need. It waits long only if the queue
 * is filling up, and does not repeat a wait that was in vain.
 */
static bool locks_come_free(struct process *process)
{
	int64_t wanted_ns =
		mappings_waiting < QUEUE_SLOTS / 2 ? NS_PER_SECOND / 20 : 2 * NS_PER_SECOND;
	int64_t vain_ns = queue.vain_wait_ns, patience_ns = wanted_ns > vain_ns ? wanted_ns : 0;
	bool are_free = comes_free(&process->recorder.lock, patience_ns) &&
			comes_free(&process_ledger(process)->registry_lock, patience_ns) &&
			comes_free(&process->lock, patience_ns);

	if (unlikely(are_free ? vain_ns : patience_ns))
		queue.vain_wait_ns = are_free ? 0 : patience_ns;
	return are_free;
}

/* Enters MODE_COUNTING, unless the call must be queued. It leaves the thread's record alone. */
static bool enter(struct process *process)
{
	if (!tls_mark_inside())
		return false;
	if (unlikely(!locks_come_free(process))) {
		tls_mark_outside();
		return false;
	}
	process_keep_history(process);
	return true;
}

/*
 * The same, but the ledger and the thread's record are made or brought up to date if need be. Only
 * then is the fast path closed, which would shift the marks if a signal had interrupted malloc.
 */
static bool enter_with_record(struct actor *actor)
{
	struct process *process = process_peek();
	const struct thread_state *state = tls.state;

	if (!process)
		return enter_ledger(actor);
	if (!enter(process))
		return false;
	if (likely(state->thread && !state->thread->force_slow_path)) {
		*actor = (struct actor){ state->ledger, state->thread_at, 0 };
		return true;
	}
	tls_mark_outside();
	return enter_ledger(actor);
}

/* Applies the call and releases the lock, if the lock has been taken, and leaves MODE_COUNTING. */
static void apply_and_leave(struct process *process, const struct call *call, bool has_lock)
{
	if (likely(has_lock)) {
		if (unlikely(mappings_waiting))
			apply_waiting(process);
		apply(&process->recorder, call);
		lock_release(&process->recorder.lock);
		/* These were queued because of us, and there may be no later call. */
		if (unlikely(mappings_waiting))
			mappings_catch_up(process);
	} else {
		enqueue(call);
	}
	tls_mark_outside();
}

/* This gives the thread no record, since the allocator's own threads and exiting ones come here. */
static void record_without_stack(const struct call *call)
{
	struct process *process = process_peek();

	if (process && enter(process))
		apply_and_leave(process, call, recorder_lock(&process->recorder));
	else
		enqueue(call);
}

static void record_with_stack(struct call *call)
{
	struct cached_bucket entry;
	struct actor actor;

	if (call->lacks_kind || !enter_with_record(&actor)) {
		enqueue(call);
		return;
	}
	struct process *process = process_peek();
	struct stack_key key = { .pool = tls_pool_of(actor),
				 .event = event_find(process, call->return_address, &entry),
				 .kind = call->change.stack_kind };

	apply_and_leave(
		process, call,
		call_stack_capture(process, key, call->return_address, &call->change.stack));
	survey_if_due(process);
}

/* An allocator that is built into the executable cannot be told from the program. */
static bool is_allocator(uintptr_t return_address)
{
	return tls.mode == MODE_IN_BACKEND ||
	       (module_holds(&backend.code, return_address) && backend.code.path[0]);
}

void mappings_add(const struct new_mapping *mapping)
{
	if (!is_on() || mapping->start >= mapping->end)
		return;
	bool is_of_allocator = is_allocator(mapping->return_address);
	struct call call = { .change = { .start = mapping->start,
					 .end = mapping->end,
					 .stamp = mappings_stamp(),
					 .kind = is_of_allocator ? RANGE_OF_ALLOCATOR :
								   RANGE_OF_PROGRAM,
					 .stack_kind = mapping->kind,
					 .joins_previous = mapping->is_from_break },
			     .adds = is_of_allocator || mapping->kind != STACK_KINDS,
			     .return_address = mapping->return_address };
	const struct old_mapping *old = mapping->moved_from;

	if (old) {
		call.moved_from = (struct range_change){ .start = old->start,
							 .end = old->end,
							 .stamp = old->stamp };
		call.lacks_kind = !old->has_kind && !is_of_allocator;
	}
	if (call.adds && !is_of_allocator)
		record_with_stack(&call);
	else
		record_without_stack(&call);
}

void mappings_remove(uintptr_t start, uintptr_t end, uint64_t stamp)
{
	if (!is_on() || start >= end)
		return;
	/* Nothing empties the queue in a forked child that has no ledger, so make one. */
	if (!process_peek() && mappings_waiting > QUEUE_SLOTS / 2)
		enter_and_leave();
	record_without_stack(
		&(struct call){ .change = { .start = start, .end = end, .stamp = stamp } });
}

struct old_mapping mappings_before_move(uintptr_t start, uintptr_t end)
{
	struct old_mapping old = { start, end, mappings_stamp(), STACK_OF_ANONYMOUS, false };
	struct actor actor;

	if (!is_on() || !enter_with_record(&actor))
		return old;
	struct process *process = process_peek();

	if (recorder_lock(&process->recorder)) {
		apply_waiting(process);
		const struct range *range = range_at(process, start);

		old.kind = range ? range->stack_kind : STACK_KINDS;
		old.has_kind = true;
		lock_release(&process->recorder.lock);
	}
	tls_mark_outside();
	return old;
}

static void record_block(const void *block, size_t offset, size_t size, bool adds)
{
	/* glibc marks a chunk that has a mapping of its own in the word before it. */
	enum { IS_MMAPPED = 2 };
	const uint64_t *base = (const void *)((const char *)block - offset);

	if (!config.options.mappings || (size < RECORDED_BLOCK_BYTES &&
					 !(backend.kind == BACKEND_GLIBC && base[-1] & IS_MMAPPED)))
		return;
	record_without_stack(&(struct call){ .change = { .start = (uintptr_t)block,
							 .end = (uintptr_t)block + size,
							 .stamp = mappings_stamp(),
							 .kind = RANGE_OF_BLOCK },
					     .adds = adds });
}

void mappings_add_block(const void *block, size_t offset, size_t size)
{
	record_block(block, offset, size, true);
}

void mappings_remove_block(const void *block, size_t offset, size_t size)
{
	record_block(block, offset, size, false);
}
