/*
 * Remote frees. They are never charged to the freeing thread: it notes them in a batch of its own,
 * which readers add up, and hands them back to the owner in batches. All of a thread's batches
 * share one budget, which bounds how far any mark can lag.
 */
#pragma once

#include "ledger/records.h"

static ALWAYS_INLINE struct remote_batch *remote_batch_for(struct thread *thread,
							   owner_id_t owner_id)
{
	return &thread->batches[(uint64_t)(owner_id_bucket(owner_id) * 0x9e3779b1U) *
					THREAD_BATCHES >>
				32];
}

/* The fast path. Changes nothing unless it returns true. Any value is safe as the owner id. */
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
	return true;
}

/* These may take the registry lock and buckets' locks. */

void remote_free(struct ledger *ledger, struct thread *thread, owner_id_t owner_id, amount block);

/* For a caller without batches, which belongs to `pool`. */
void remote_free_at_once(struct ledger *ledger, ref pool, owner_id_t owner_id, amount block);

/* Hands everything back and gives up the budget: before a change of pool, and at exit. */
void remote_close(struct ledger *ledger, struct thread *thread);
