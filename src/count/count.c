#include "count/count.h"

#include "count/bucket.h"
#include "count/peak.h"
#include "count/remote_free.h"
#include "count/thread.h"
#include "count/watermark.h"

static bool is_global(const struct ledger *ledger, ref event)
{
	return ((const struct name *)ledger_at(ledger, event))->is_global;
}

static ref pool_of(struct actor actor)
{
	return actor.thread ? ((struct thread *)ledger_at(actor.ledger, actor.thread))->pool :
			      actor.pool;
}

static struct route *route_of(const struct ledger *ledger, owner_id_t owner_id)
{
	return bucket_route(ledger, ledger_at(ledger, owner_id_bucket(owner_id)));
}

/*
 * Call it before rows_step. A single thread's marks are exact only if no change bypasses a meter
 * whose interval is open.
 */
static void close_meters_if_single_threaded(struct actor actor, const struct route *route)
{
	if (actor.thread && ledger_is_single_threaded(&actor.ledger->view))
		thread_close_meters(actor.ledger, ledger_at(actor.ledger, actor.thread),
				    route->record.key[ROUTE_EVENT]);
}

/* Returns the thread_event through which the caller owns the owner id's blocks, or NULL. */
static struct thread_event *own_thread_event(struct actor actor, owner_id_t owner_id)
{
	const struct bucket *bucket = ledger_at(actor.ledger, owner_id_bucket(owner_id));
	/*
	 * This is read before the generation, so an orphan cannot look like the block of the
	 * bucket's next owner.
	 */
	ref thread_event_at = bucket->thread_event;

	if (!thread_event_at || !actor.thread ||
	    bucket->generation != owner_id_generation(owner_id))
		return NULL;
	struct thread_event *thread_event = ledger_at(actor.ledger, thread_event_at);

	return thread_event->thread == actor.thread ? thread_event : NULL;
}

bool count_find_active(struct actor actor, owner_id_t owner_id, struct active_bucket *active)
{
	struct thread_event *thread_event = own_thread_event(actor, owner_id);

	if (!thread_event || thread_event->bucket != owner_id_bucket(owner_id))
		return false;
	*active = (struct active_bucket){ ledger_at(actor.ledger, thread_event->bucket),
					  &thread_event->meter,
					  ledger_at(actor.ledger, actor.thread) };
	return true;
}

static owner_id_t alloc_in_common(struct actor actor, ref at, amount block)
{
	struct bucket *bucket = ledger_at(actor.ledger, at);
	const struct route *route = bucket_route(actor.ledger, bucket);

	close_meters_if_single_threaded(actor, route);
	rows_step(actor.ledger, route, IN_ALL, block);
	amount_add_atomically(&bucket->alloc, block);
	rows_watch_threshold(actor.ledger, 0);
	if (actor.ledger->notes_each_peak && (actor.thread || actor.ledger->shares_level))
		peak_after_alloc(actor.ledger, 0, block);
	return owner_id_of(at, 0);
}

static void free_in_common(struct actor actor, struct bucket *bucket, amount block)
{
	const struct route *route = bucket_route(actor.ledger, bucket);

	close_meters_if_single_threaded(actor, route);
	amount_add_atomically(&bucket->free, block);
	rows_step(actor.ledger, route, IN_ALL, -block);
}

/* Marks move before the sums here and after them in a free, so no reader sees current > high. */
owner_id_t count_alloc(struct actor actor, ref event, amount block)
{
	struct ledger *ledger = actor.ledger;
	ref at = actor.thread && !is_global(ledger, event) ?
			 thread_bucket(ledger, actor.thread, event) :
			 0;

	if (!at)
		return alloc_in_common(actor, bucket_common(ledger, pool_of(actor), event), block);
	struct bucket *bucket = ledger_at(ledger, at);
	struct thread_event *thread_event = ledger_at(ledger, bucket->thread_event);
	struct thread *thread = ledger_at(ledger, actor.thread);

	meter_alloc(ledger, &thread_event->meter, bucket->record.key[BUCKET_ROUTE], block);
	meter_alloc(ledger, &thread->total, bucket_route(ledger, bucket)->total, block);
	amount_add(&bucket->alloc, block);
	if (ledger->notes_each_peak)
		peak_after_alloc(ledger, meter_unused(&thread->total)[BYTES], block);
	return owner_id_of(at, bucket->generation);
}

void count_free(struct actor actor, owner_id_t owner_id, amount block)
{
	struct ledger *ledger = actor.ledger;
	struct bucket *bucket = ledger_at(ledger, owner_id_bucket(owner_id));
	struct active_bucket active;

	if (count_find_active(actor, owner_id, &active)) {
		amount_add(&bucket->free, block);
		meter_free(ledger, active.meter, bucket->record.key[BUCKET_ROUTE], block);
		meter_free(ledger, &active.thread->total, bucket_route(ledger, bucket)->total,
			   block);
	} else if (bucket->is_common) {
		free_in_common(actor, bucket, block);
	} else if (own_thread_event(actor, owner_id)) {
		close_meters_if_single_threaded(actor, bucket_route(ledger, bucket));
		bucket_remove_blocks(ledger, owner_id, FREED_BY_OWNER, block, NULL);
	} else if (actor.thread && !ledger_is_single_threaded(&ledger->view)) {
		remote_free(ledger, ledger_at(ledger, actor.thread), owner_id, block);
	} else {
		close_meters_if_single_threaded(actor, bucket_route(ledger, bucket));
		remote_free_at_once(ledger, pool_of(actor), owner_id, block);
	}
	peak_after_free(ledger, block);
}

owner_id_t count_realloc(struct actor actor, ref event, uint64_t bytes, owner_id_t old,
			 uint64_t old_bytes)
{
	int64_t old_peak_bytes = peak_bytes(actor.ledger);
	owner_id_t new = count_alloc(actor, event, one_block(bytes));

	if (peak_bytes(actor.ledger) > old_peak_bytes)
		atomic_store_explicit(&actor.ledger->view.header->high_realloc_bytes,
				      (int64_t)old_bytes, memory_order_relaxed);
	count_free(actor, old, one_block(old_bytes));
	return new;
}

owner_id_t count_unclaim(struct actor actor, owner_id_t owner_id, uint64_t bytes)
{
	if (!owner_id_generation(owner_id))
		return owner_id;
	close_meters_if_single_threaded(actor, route_of(actor.ledger, owner_id));
	bucket_remove_blocks(actor.ledger, owner_id, UNCLAIMED, one_block(bytes), NULL);
	return owner_id_of(owner_id_bucket(owner_id), 0);
}

owner_id_t count_claim(struct actor actor, owner_id_t owner_id, uint64_t bytes)
{
	struct ledger *ledger = actor.ledger;
	const struct route *from = route_of(ledger, owner_id);
	ref event = from->record.key[ROUTE_EVENT];
	amount block = one_block(bytes);

	if (!actor.thread || is_global(ledger, event) || own_thread_event(actor, owner_id))
		return owner_id;
	ref at = thread_bucket(ledger, actor.thread, event);

	if (!at)
		return owner_id;
	struct thread *thread = ledger_at(ledger, actor.thread);
	struct bucket *bucket = ledger_at(ledger, at);
	struct thread_event *thread_event = ledger_at(ledger, bucket->thread_event);
	unsigned pools = from->record.key[ROUTE_POOL] == thread->pool ? 0 : IN_POOL;

	thread_close_meters(ledger, thread, event);
	bucket_remove_blocks(ledger, owner_id, CLAIMED, block, NULL);
	rows_step(ledger, from, pools, -block);
	rows_step(ledger, bucket_route(ledger, bucket), pools | IN_ACCOUNTS, block);
	meter_adopt(&thread_event->meter, block);
	meter_adopt(&thread->total, block);
	amount_add(&bucket->claimed, block);
	ledger_touch(ledger, at, sizeof(*bucket));
	return owner_id_of(at, bucket->generation);
}

owner_id_t count_alloc_reentered(struct ledger *ledger, uint64_t bytes)
{
	ledger_mark_degraded(ledger, DEGRADED_REENTERED);
	return alloc_in_common((struct actor){ .ledger = ledger }, ledger->overflow_bucket,
			       one_block(bytes));
}

void count_free_reentered(struct ledger *ledger, amount block)
{
	ledger_mark_degraded(ledger, DEGRADED_REENTERED);
	free_in_common((struct actor){ .ledger = ledger },
		       ledger_at(ledger, ledger->overflow_bucket), block);
	peak_after_free(ledger, block);
}
