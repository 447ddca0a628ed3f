#include "count/bucket.h"

#include "count/watermark.h"
#include "ledger/registry.h"

/* Under the registry lock. */
static ref make_bucket(struct ledger *ledger, ref route, bool is_common)
{
	ref at = ledger_reserve(ledger, RECORD_BUCKET, 0);

	if (!at)
		return 0;
	struct bucket *bucket = ledger_at(ledger, at);

	bucket->record.key[BUCKET_ROUTE] = route;
	bucket->generation = 1;
	bucket->is_common = is_common;
	ledger_publish(ledger, at);
	return at;
}

ref bucket_common(struct ledger *ledger, ref pool, ref event)
{
	ref route_at = registry_route(ledger, pool, 0, event);

	if (!route_at)
		return ledger->overflow_bucket;
	struct route *route = ledger_at(ledger, route_at);

	if (!route->common_bucket && !ledger_is_full(ledger)) {
		lock_take(&ledger->registry_lock);
		if (!route->common_bucket)
			route->common_bucket = make_bucket(ledger, route_at, true);
		lock_release(&ledger->registry_lock);
	}
	return route->common_bucket ? route->common_bucket : ledger->overflow_bucket;
}

/* A seqlock: readers retry if the sequence is odd or has changed. */
static void begin_change(struct bucket *bucket)
{
	lock_take(&bucket->lock);
	bucket->sequence++;
	release_fence();
}

static void end_change(struct bucket *bucket)
{
	atomic_store_explicit(&bucket->sequence, bucket->sequence + 1, memory_order_release);
	lock_release(&bucket->lock);
}

ref bucket_acquire(struct ledger *ledger, ref route_at, ref thread_event)
{
	struct route *route = ledger_at(ledger, route_at);

	if (!route->spare_buckets && ledger_is_full(ledger))
		return 0;
	lock_take(&ledger->registry_lock);
	ref at = route->spare_buckets ? route->spare_buckets : make_bucket(ledger, route_at, false);

	if (at) {
		struct bucket *bucket = ledger_at(ledger, at);

		route->spare_buckets = bucket->next;
		atomic_store_explicit(&bucket->thread_event, thread_event, memory_order_release);
	}
	lock_release(&ledger->registry_lock);
	return at;
}

/*
 * Adds the blocks to `removed` in the owner's meters. The bucket's lock keeps the owner from
 * finishing its exit fold, so the meters cannot have been reused.
 */
static void notify_owner(struct ledger *ledger, const struct bucket *bucket, amount blocks)
{
	struct thread_event *thread_event = ledger_at(ledger, bucket->thread_event);
	struct thread *thread = ledger_at(ledger, thread_event->thread);

	amount_add_atomically(&thread_event->meter.removed, blocks);
	amount_add_atomically(&thread->total.removed, blocks);
}

/* Adds the blocks to the right sum. Returns the scopes that they leave, apart from accounts. */
static unsigned record_removal(struct bucket *bucket, enum removal_kind how, bool owned,
			       amount blocks)
{
	if (how == FREED_BY_OWNER) {
		amount_add(&bucket->free, blocks);
		return IN_GLOBAL | IN_POOL;
	}
	if (how == FREED_BY_OTHER || how == FREED_AS_ORPHAN) {
		bucket_add_remote_frees(&bucket->removals, how, owned, blocks);
		return IN_GLOBAL | IN_POOL;
	}
	if (owned)
		amount_add(&bucket->removals.orphaned, blocks);
	if (how == CLAIMED)
		amount_add(&bucket->removals.orphans_claimed, blocks);
	return 0;
}

/* Call it while the bucket's sequence is odd, so that a reader who sees it half done retries. */
static void empty_batch(struct ledger *ledger, struct remote_batch *batch, amount blocks)
{
	if (batch->handoff)
		amount_add_atomically(&((struct handoff *)ledger_at(ledger, batch->handoff))->sum,
				      blocks);
	amount_store(&batch->sum, NOTHING);
}

void bucket_remove_blocks(struct ledger *ledger, owner_id_t owner_id, enum removal_kind how,
			  amount blocks, struct remote_batch *batch)
{
	struct bucket *bucket = ledger_at(ledger, owner_id_bucket(owner_id));

	begin_change(bucket);
	bool owned = bucket->generation == owner_id_generation(owner_id);
	unsigned scopes = record_removal(bucket, how, owned, blocks);

	if (batch)
		empty_batch(ledger, batch, blocks);
	if (owned)
		notify_owner(ledger, bucket, blocks);
	end_change(bucket);
	rows_step(ledger, bucket_route(ledger, bucket), owned ? scopes | IN_ACCOUNTS : scopes,
		  -blocks);
}

void bucket_fold(struct ledger *ledger, ref at)
{
	struct bucket *bucket = ledger_at(ledger, at);
	struct bucket_removals *removals = &bucket->removals;
	struct route *route = bucket_route(ledger, bucket);

	begin_change(bucket);
	amount balanced = amount_load(&bucket->free) + amount_load(&removals->by_others);
	amount net = amount_load(&bucket->alloc) + amount_load(&bucket->claimed) -
		     amount_load(&removals->orphaned) - balanced;

	amount_add(&removals->orphaned, net);
	amount_store(&removals->past_balanced, balanced);
	amount_store(&removals->past_by_others, amount_load(&removals->by_others));
	atomic_store_explicit(&bucket->thread_event, 0, memory_order_relaxed);
	atomic_store_explicit(&bucket->generation, bucket->generation + 1, memory_order_relaxed);
	end_change(bucket);
	rows_step(ledger, route, IN_ACCOUNTS, -net);

	if (bucket->generation == LAST_GENERATION)
		return;
	lock_take(&ledger->registry_lock);
	bucket->next = route->spare_buckets;
	route->spare_buckets = at;
	lock_release(&ledger->registry_lock);
}
