/* Counts allocations, frees and claims. The caller is the thread that makes them. */
#pragma once

#include "count/meter.h"

/* What the fast path needs of an active bucket. It holds until thread_catch_up returns true. */
struct active_bucket {
	struct bucket *bucket;
	struct meter *meter;
	struct thread *thread;
};

/*
 * amount_signs returns 0 to 3 and the flag is 0 or -1, so they are equal only when no limit is
 * passed and the flag is clear.
 */
static ALWAYS_INLINE bool count_is_within_limits(struct active_bucket active, amount distances)
{
	return amount_signs(distances) == flag_peek(&active.thread->force_slow_path);
}

/* The count_try functions take no lock, and change nothing unless they return true. */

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

/* These may take locks. The caller has called thread_catch_up. */

owner_id_t count_alloc(struct actor actor, ref event, uint64_t bytes);
void count_free(struct actor actor, owner_id_t owner_id, uint64_t bytes);

/* The realloc rule: alloc(new) and then free(old), so a high mark sees both, even in place. */
owner_id_t count_realloc(struct actor actor, ref event, uint64_t bytes, owner_id_t old,
			 uint64_t old_bytes);

/* The exit fold for one block, and its reverse. Each returns the block's new owner id. */
owner_id_t count_unclaim(struct actor actor, owner_id_t owner_id, uint64_t bytes);
owner_id_t count_claim(struct actor actor, owner_id_t owner_id, uint64_t bytes);

/* After count_try_new_high, in a ledger with windows_until_second_thread. */
void count_note_single_thread_peak(struct ledger *ledger, const struct thread *thread);

/* Whether the fast path may count for this owner id, and if so, with what. */
bool count_find_active(struct actor actor, owner_id_t owner_id, struct active_bucket *active);

/* For a signal handler that interrupted one of the above: no lock, and only the total is right. */
owner_id_t count_alloc_reentered(struct ledger *ledger, uint64_t bytes);
void count_free_reentered(struct ledger *ledger, uint64_t bytes);
