#include "count/remote_free.h"

#include "count/bucket.h"
#include "ledger/registry.h"

/*
 * A thread's budget is this fraction of what it has sent so far, up to the precision. So a thread
 * with few remote frees sends each at once, and adds no error to the marks.
 */
enum { BUDGET_DIVISOR = 16 };

static void open_batch(struct ledger *ledger, struct remote_batch *batch, owner_id_t owner_id,
		       ref to_pool)
{
	const struct bucket *bucket = ledger_at(ledger, owner_id_bucket(owner_id));
	ref from_pool = bucket_route(ledger, bucket)->record.key[ROUTE_POOL];

	atomic_store_explicit(&batch->generation, bucket->generation, memory_order_relaxed);
	atomic_store_explicit(&batch->handoff, registry_handoff(ledger, from_pool, to_pool),
			      memory_order_relaxed);
	atomic_store_explicit(&batch->owner_id, owner_id, memory_order_release);
	release_fence();
}

/* Returns what it sent. */
static amount send_batch(struct ledger *ledger, struct remote_batch *batch)
{
	amount blocks = amount_load(&batch->sum);

	if (!amount_is_zero(blocks))
		bucket_remove_blocks(ledger, batch->owner_id, batch_removal_kind(batch), blocks,
				     batch);
	return blocks;
}

static void send_own(struct ledger *ledger, struct thread *thread, struct remote_batch *batch)
{
	amount sent = send_batch(ledger, batch);

	thread->unsent_room += sent;
	thread->sent_sum += sent;
	/* A child of fork that got the new bucket with the old batch would count these twice. */
	if (unlikely(ledger->forks_under_way))
		ledger_touch(ledger, view_ref_of(&ledger->view, thread), sizeof(*thread));
}

static void send_all(struct ledger *ledger, struct thread *thread)
{
	for (int i = 0; i < THREAD_BATCHES; i++)
		if (thread->batches[i].sum.of[COUNT])
			send_own(ledger, thread, &thread->batches[i]);
}

/* The batches must be empty. */
static void set_budget(struct ledger *ledger, struct thread *thread, amount budget)
{
	struct ledger_header *header = ledger->view.header;
	amount change = budget - thread->unsent_budget;

	for (enum measure measure = COUNT; measure < MEASURES; measure++)
		if (change[measure])
			counter_raise(
				&header->unsent_budgets_high.of[measure],
				counter_add(&header->unsent_budgets.of[measure], change[measure]));
	thread->unsent_budget = thread->unsent_room = budget;
}

void remote_free(struct ledger *ledger, struct thread *thread, owner_id_t owner_id, amount block)
{
	const struct bucket *bucket = ledger_at(ledger, owner_id_bucket(owner_id));
	struct remote_batch *batch = remote_batch_for(thread, owner_id);

	if (batch->owner_id != owner_id || batch->generation != bucket->generation) {
		send_own(ledger, thread, batch);
		open_batch(ledger, batch, owner_id, thread->pool);
		atomic_store_explicit(&thread->has_batches, true, memory_order_relaxed);
	}
	amount_add(&batch->sum, block);
	thread->unsent_room -= block;
	if (!amount_signs(thread->unsent_room))
		return;
	send_all(ledger, thread);
	set_budget(ledger, thread,
		   amount_min(thread->sent_sum / BUDGET_DIVISOR, ledger->precision));
}

void remote_free_at_once(struct ledger *ledger, ref pool, owner_id_t owner_id, amount block)
{
	struct remote_batch batch = { 0 };

	open_batch(ledger, &batch, owner_id, pool);
	amount_store(&batch.sum, block);
	send_batch(ledger, &batch);
}

void remote_close(struct ledger *ledger, struct thread *thread)
{
	if (amount_is_zero(thread->sent_sum))
		return;
	send_all(ledger, thread);
	set_budget(ledger, thread, NOTHING);
	thread->sent_sum = NOTHING;
	for (int i = 0; i < THREAD_BATCHES; i++)
		atomic_store_explicit(&thread->batches[i].owner_id, 0, memory_order_relaxed);
}
