/*
 * A remote free is a free by a thread that does not own the block. It counts against the owner. To
 * avoid atomics on each one, the freeing thread adds it to one of its own batches, which readers
 * include in their sums. The batches are sent to the owners' buckets when together they exceed the
 * thread's budget, so the budget bounds how far a mark can lag.
 */
#pragma once

#include "count/peak.h"

enum { BATCH_BITS = 5 };

_Static_assert(THREAD_BATCHES == 1 << BATCH_BITS, "a hash chooses the batch");

/* Threads take over each other's buckets, so the generation is part of the hash. */
static ALWAYS_INLINE struct remote_batch *remote_batch_for(struct thread *thread,
							   owner_id_t owner_id)
{
	return &thread->batches[owner_id * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BATCH_BITS)];
}

/*
 * Adds the free to a batch that is already open for this owner id. It changes
 * nothing unless it returns true. Any value is safe as the owner id.
 */
static ALWAYS_INLINE bool remote_try_free(const struct ledger *ledger, struct thread *thread,
					  owner_id_t owner_id, amount block)
{
	struct remote_batch *batch = remote_batch_for(thread, owner_id);

	if (atomic_load_explicit(&batch->owner_id, memory_order_relaxed) != owner_id || !owner_id)
		return false;
	const struct bucket *bucket = ledger_at(ledger, owner_id_bucket(owner_id));
	amount room = thread->unsent_room - block;

	/* A free after the owner's exit is an orphan's, and must not join those from before. */
	if (amount_signs(room) |
		    atomic_load_explicit(&thread->force_slow_path, memory_order_relaxed) ||
	    atomic_load_explicit(&bucket->generation, memory_order_relaxed) !=
		    atomic_load_explicit(&batch->generation, memory_order_relaxed))
		return false;
	thread->unsent_room = room;
	amount_add(&batch->sum, block);
	peak_after_free(ledger, block);
	return true;
}

void remote_free(struct ledger *ledger, struct thread *thread, owner_id_t owner_id, amount block);

/* Sends one free without batching it. `pool` is the caller's. */
void remote_free_at_once(struct ledger *ledger, ref pool, owner_id_t owner_id, amount block);

/* Sends all batches and gives up the budget. Call it before a change of pool, and at exit. */
void remote_close(struct ledger *ledger, struct thread *thread);
