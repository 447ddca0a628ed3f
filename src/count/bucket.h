/* Gives buckets to threads, and takes blocks out of them by any way but the owner's usual free. */
#pragma once

#include "ledger/records.h"

/* Why blocks leave a bucket. CLAIMED and UNCLAIMED are changes of owner through the API. */
enum removal_kind {
	FREED_BY_OWNER, /* under a pool or account that the owner has left since */
	FREED_BY_OTHER, /* while the owner lived */
	FREED_AS_ORPHAN,
	UNCLAIMED,
	CLAIMED,
};

/* The sum that takes frees by another thread, which may arrive after the owner's exit. */
static inline struct shared_amount *bucket_remote_sum(struct bucket_removals *removals,
						      enum removal_kind how, bool owner_lives)
{
	if (how == FREED_AS_ORPHAN)
		return &removals->orphans_freed;
	return owner_lives ? &removals->by_others : &removals->late;
}

static inline enum removal_kind batch_removal_kind(const struct remote_batch *batch)
{
	return batch->generation == owner_id_generation(batch->owner_id) ? FREED_BY_OTHER :
									   FREED_AS_ORPHAN;
}

static inline struct route *bucket_route(const struct ledger *ledger, const struct bucket *bucket)
{
	return ledger_at(ledger, bucket->record.key[BUCKET_ROUTE]);
}

/* Its live blocks, and those whose frees still wait in other threads' batches. */
static inline amount bucket_level(const struct bucket *bucket)
{
	return amount_load(&bucket->alloc) - amount_load(&bucket->free) -
	       amount_load(&bucket->removals.by_others) - amount_load(&bucket->removals.late) -
	       amount_load(&bucket->removals.orphans_freed);
}

/* The common bucket of a pool and event, or the overflow bucket. */
ref bucket_common(struct ledger *ledger, ref pool, ref event);

/* Returns an empty bucket of the route for a thread_event, or 0. */
ref bucket_acquire(struct ledger *ledger, ref route, ref thread_event);

/*
 * Takes blocks out of the owner id's bucket, and out of the rows that `how` applies to. If they
 * waited in a batch, empties it in the same step.
 */
void bucket_remove_blocks(struct ledger *ledger, owner_id_t owner_id, enum removal_kind how,
			  amount blocks, struct remote_batch *batch);

/*
 * For the owner's exit. The bucket's live blocks become orphans as soon as no other thread is
 * removing blocks from it. That releases one hold on the owner's record.
 */
void bucket_close(struct ledger *ledger, ref at);
