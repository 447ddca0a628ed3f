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

/*
 * Records frees by another thread. A free made while the owner lived may arrive after the owner's
 * exit fold has counted the block as an orphan, so that is undone here. The reader also applies
 * this to its copy of the bucket, for the frees that still wait in batches.
 */
static inline void bucket_add_remote_frees(struct bucket_removals *removals, enum removal_kind how,
					   bool owner_lives, amount blocks)
{
	if (how == FREED_AS_ORPHAN) {
		amount_add(&removals->orphans_freed, blocks);
		return;
	}
	amount_add(&removals->by_others, blocks);
	if (owner_lives)
		return;
	amount_add(&removals->orphaned, -blocks);
	amount_add(&removals->past_balanced, blocks);
	amount_add(&removals->past_by_others, blocks);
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
	       amount_load(&bucket->removals.by_others) -
	       amount_load(&bucket->removals.orphans_freed);
}

/* The common bucket of a pool and event, or the overflow bucket. May take the registry lock. */
ref bucket_common(struct ledger *ledger, ref pool, ref event);

/* Returns an empty bucket of the route for a thread_event, or 0. Takes the registry lock. */
ref bucket_acquire(struct ledger *ledger, ref route, ref thread_event);

/*
 * Takes blocks out of the owner id's bucket, and out of the rows that `how` applies to. If they
 * waited in a batch, empties it in the same step. Takes the bucket's lock.
 */
void bucket_remove_blocks(struct ledger *ledger, owner_id_t owner_id, enum removal_kind how,
			  amount blocks, struct remote_batch *batch);

/*
 * The exit fold of one bucket. Blocks that were allocated and freed (the balanced part) stay in the
 * sums of the account, user and host. Live blocks become orphans. Takes the bucket's lock, then the
 * registry lock.
 */
void bucket_fold(struct ledger *ledger, ref at);
