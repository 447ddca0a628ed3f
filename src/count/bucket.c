#include "count/bucket.h"

#include "count/thread_record.h"
#include "count/watermark.h"
#include "ledger/registry.h"

ref bucket_common(struct ledger *ledger, ref pool, ref event)
{
	ref route = registry_route(ledger, pool, 0, event);
	ref at = route ? registry_common_bucket(ledger, route) : 0;

	return at ? at : ledger->overflow_bucket;
}

static ref make_bucket(struct ledger *ledger, ref route)
{
	ref at = ledger_reserve(ledger, RECORD_BUCKET, 0);

	if (!at)
		return 0;
	struct bucket *bucket = ledger_at(ledger, at);

	bucket->record.key[BUCKET_ROUTE] = route;
	bucket->generation = 1;
	ledger_publish(ledger, at);
	return at;
}

ref bucket_acquire(struct ledger *ledger, ref route_at, ref thread_event)
{
	struct route *route = ledger_at(ledger, route_at);
	ref at = ledger_take_spare(ledger, &route->spare_buckets);

	if (!at && !(at = make_bucket(ledger, route_at)))
		return 0;
	struct bucket *bucket = ledger_at(ledger, at);

	atomic_store_explicit(&bucket->thread_event, thread_event, memory_order_release);
	bucket->state &= ~BUCKET_IS_CLOSED;
	return at;
}

/*
 * The exit fold of one bucket. Blocks that were allocated and freed (the balanced part) stay in the
 * sums of the account, user and host. Live blocks become orphans. Threads that have come since the
 * bucket was closed add only to sums that this does not read.
 */
static void fold(struct ledger *ledger, ref at)
{
	struct bucket *bucket = ledger_at(ledger, at);
	struct bucket_removals *removals = &bucket->removals;
	struct route *route = bucket_route(ledger, bucket);
	ref thread = ((struct thread_event *)ledger_at(ledger, bucket->thread_event))->thread;
	amount balanced = amount_load(&bucket->free) + amount_load(&removals->by_others);
	amount net = amount_load(&bucket->alloc) + amount_load(&bucket->claimed) -
		     amount_load(&removals->orphaned) - balanced;

	amount_add(&removals->orphaned, net);
	amount_store(&removals->past_balanced, balanced);
	amount_store(&removals->past_by_others, amount_load(&removals->by_others));
	atomic_store_explicit(&bucket->thread_event, 0, memory_order_relaxed);
	uint32_t generation = ++bucket->generation;

	bucket->state += BUCKET_ONE_CHANGE - 1;
	rows_step(ledger, route, IN_ACCOUNTS, -net);
	if (generation != LAST_GENERATION)
		ledger_give_spare(ledger, &route->spare_buckets, at);
	thread_record_release(ledger, thread);
}

/* The last writer to leave a closed bucket does its fold, so the exiting thread need not wait. */
static void end_change(struct ledger *ledger, ref at)
{
	struct bucket *bucket = ledger_at(ledger, at);
	const uint64_t step = BUCKET_ONE_CHANGE - 1;
	uint64_t state = atomic_fetch_add(&bucket->state, step) + step;

	while (state & BUCKET_FOLD_IS_DUE && !(state & BUCKET_WRITERS)) {
		if (atomic_compare_exchange_weak(&bucket->state, &state,
						 state - BUCKET_FOLD_IS_DUE + 1)) {
			fold(ledger, at);
			return;
		}
	}
}

void bucket_close(struct ledger *ledger, ref at)
{
	((struct bucket *)ledger_at(ledger, at))->state +=
		BUCKET_IS_CLOSED + BUCKET_FOLD_IS_DUE + 1;
	end_change(ledger, at);
}

/* The owner's exit fold is not done while we are a writer, so its meters cannot have been reused.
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
		amount_add_atomically(bucket_remote_sum(&bucket->removals, how, owned), blocks);
		return IN_GLOBAL | IN_POOL;
	}
	if (owned)
		amount_add_atomically(&bucket->removals.orphaned, blocks);
	if (how == CLAIMED)
		amount_add_atomically(&bucket->removals.orphans_claimed, blocks);
	return 0;
}

void bucket_remove_blocks(struct ledger *ledger, owner_id_t owner_id, enum removal_kind how,
			  amount blocks, struct remote_batch *batch)
{
	ref at = owner_id_bucket(owner_id);
	struct bucket *bucket = ledger_at(ledger, at);
	bool owned = !(bucket->state++ & BUCKET_IS_CLOSED) &&
		     bucket->generation == owner_id_generation(owner_id);

	/* In this order, a kill in between cannot take the blocks off twice. */
	if (batch)
		amount_store(&batch->sum, NOTHING);
	unsigned scopes = record_removal(bucket, how, owned, blocks);

	if (batch && batch->handoff)
		amount_add_atomically(&((struct handoff *)ledger_at(ledger, batch->handoff))->sum,
				      blocks);
	if (owned)
		notify_owner(ledger, bucket, blocks);
	end_change(ledger, at);
	ledger_touch(ledger, at, sizeof(*bucket));
	rows_step(ledger, bucket_route(ledger, bucket), owned ? scopes | IN_ACCOUNTS : scopes,
		  -blocks);
}
