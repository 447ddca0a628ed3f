/* Counts allocations, frees and claims. The caller is the thread that makes them. */
#pragma once

#include "count/meter.h"

/*
 * A bucket that takes the thread's new blocks, with the two meters that they count in: the event's
 * and the thread's total. It is valid until thread_catch_up returns true.
 */
struct active_bucket {
	struct bucket *bucket;
	struct meter *meter;
	struct thread *thread;
};

/*
 * Whether no distance is negative and force_slow_path is clear, in one comparison: amount_signs
 * returns 0 to 3 and the flag is 0 or -1, so they are equal only if both are 0.
 */
static ALWAYS_INLINE bool count_is_within_limits(struct active_bucket active, amount distances)
{
	return amount_signs(distances) == flag_peek(&active.thread->force_slow_path);
}

/* The count_try functions change nothing unless they return true. */

static ALWAYS_INLINE bool count_try_alloc(struct active_bucket active, amount block)
{
	amount room = active.meter->room - block;
	amount total_room = active.thread->total.room - block;

	if (unlikely(!count_is_within_limits(active, room | total_room)))
		return false;
	active.meter->room = room;
	active.thread->total.room = total_room;
	amount_add(&active.bucket->alloc, block);
	return true;
}

/* The same, but the block may also set new high marks, as every block of a growing heap does. */
static ALWAYS_INLINE bool count_try_new_high(struct active_bucket active, amount block)
{
	amount overrun = meter_overrun(active.meter, block);
	amount total_overrun = meter_overrun(&active.thread->total, block);

	if (!count_is_within_limits(
		    active, meter_distance_to_limit(active.meter, overrun) |
				    meter_distance_to_limit(&active.thread->total, total_overrun)))
		return false;
	meter_raise(active.meter, block, overrun);
	meter_raise(&active.thread->total, block, total_overrun);
	amount_add(&active.bucket->alloc, block);
	return true;
}

static ALWAYS_INLINE bool count_try_free(struct active_bucket active, amount block)
{
	amount room = active.meter->room + block;
	amount total_room = active.thread->total.room + block;
	amount left = (active.meter->span - room) | (active.thread->total.span - total_room);

	if (unlikely(!count_is_within_limits(active, left)))
		return false;
	amount_add(&active.bucket->free, block);
	active.meter->room = room;
	active.thread->total.room = total_room;
	return true;
}

/* Who is calling. Without a thread record, its blocks are orphans of its pool from the start. */
struct actor {
	struct ledger *ledger;
	ref thread;
	ref pool; /* used only without a thread */
};

/* The caller has called thread_catch_up. */

owner_id_t count_alloc(struct actor actor, ref event, amount block);
void count_free(struct actor actor, owner_id_t owner_id, amount block);

/* Counts alloc(new) and then free(old), as MySQL does, so a peak has both even if in place. */
owner_id_t count_realloc(struct actor actor, ref event, uint64_t bytes, owner_id_t old,
			 uint64_t old_bytes);

/*
 * Unclaiming makes a block an orphan, and claiming makes the caller its owner. Each returns the
 * block's new owner id.
 */
owner_id_t count_unclaim(struct actor actor, owner_id_t owner_id, uint64_t bytes);
owner_id_t count_claim(struct actor actor, owner_id_t owner_id, uint64_t bytes);

/* Whether the owner id names an active bucket of the caller's. If so, fills in `active`. */
bool count_find_active(struct actor actor, owner_id_t owner_id, struct active_bucket *active);

/*
 * These are for a signal handler that interrupted one of the above. They keep
 * only the global total right.
 */
owner_id_t count_alloc_reentered(struct ledger *ledger, uint64_t bytes);
void count_free_reentered(struct ledger *ledger, amount block);
