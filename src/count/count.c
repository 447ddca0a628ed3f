#include "count/count.h"

#include "count/bucket.h"
#include "count/remote_free.h"
#include "count/watermark.h"
#include "count/thread.h"

static bool is_global(const struct ledger *ledger, ref event)
{
	return ((const struct name *)ledger_at(ledger, event))->is_global;
}

static ref pool_of(struct actor actor)
{
	return actor.thread ? ((struct thread *)ledger_at(actor.ledger, actor.thread))->pool :
			      actor.pool;
}

static struct route *route_of(const struct ledger *ledger, ticket_t ticket)
{
	return bucket_route(ledger, ledger_at(ledger, ticket_bucket(ticket)));
}

/* A lone thread's marks are exact only if no change passes by one of its open stints. */
static void before_step(struct actor actor, const struct route *route)
{
	if (actor.thread && ledger_is_solo(&actor.ledger->view))
		thread_close_meters(actor.ledger, ledger_at(actor.ledger, actor.thread),
				    route->record.key[ROUTE_EVENT]);
}

/* The line through which the caller owns the ticket's blocks, or NULL. */
static struct line *own_line(struct actor actor, ticket_t ticket)
{
	const struct bucket *bucket = ledger_at(actor.ledger, ticket_bucket(ticket));
	/* In this order, a bucket that has just passed to the caller cannot look like its own. */
	ref line_at = bucket->line;

	if (!line_at || !actor.thread || bucket->generation != ticket_generation(ticket))
		return NULL;
	struct line *line = ledger_at(actor.ledger, line_at);

	return line->thread == actor.thread ? line : NULL;
}

bool count_find_active(struct actor actor, ticket_t ticket, struct active_bucket *active)
{
	struct line *line = own_line(actor, ticket);

	if (!line || line->bucket != ticket_bucket(ticket))
		return false;
	*active = (struct active_bucket){ ledger_at(actor.ledger, line->bucket), &line->meter,
					  ledger_at(actor.ledger, actor.thread) };
	return true;
}

static ticket_t alloc_in_common(struct actor actor, ref at, amount block)
{
	struct bucket *bucket = ledger_at(actor.ledger, at);
	const struct route *route = bucket_route(actor.ledger, bucket);

	before_step(actor, route);
	rows_step(actor.ledger, route, IN_ALL, block);
	amount_add_atomically(&bucket->alloc, block);
	rows_watch_threshold(actor.ledger, 0);
	return ticket_of(at, 0);
}

static void free_in_common(struct actor actor, struct bucket *bucket, amount block)
{
	const struct route *route = bucket_route(actor.ledger, bucket);

	before_step(actor, route);
	amount_add_atomically(&bucket->free, block);
	rows_step(actor.ledger, route, IN_ALL, -block);
}

/* Marks move before the sums here and after them in a free, so no reader finds current > high. */
ticket_t count_alloc(struct actor actor, ref event, uint64_t bytes)
{
	struct ledger *ledger = actor.ledger;
	amount block = one_block(bytes);
	ref at = actor.thread && !is_global(ledger, event) ?
			 thread_bucket(ledger, actor.thread, event) :
			 0;

	if (!at)
		return alloc_in_common(actor, bucket_common(ledger, pool_of(actor), event), block);
	struct bucket *bucket = ledger_at(ledger, at);
	struct line *line = ledger_at(ledger, bucket->line);
	struct thread *thread = ledger_at(ledger, actor.thread);

	meter_alloc(ledger, &line->meter, bucket->record.key[BUCKET_ROUTE], block);
	meter_alloc(ledger, &thread->total, bucket_route(ledger, bucket)->total, block);
	amount_add(&bucket->alloc, block);
	return ticket_of(at, bucket->generation);
}

void count_free(struct actor actor, ticket_t ticket, uint64_t bytes)
{
	struct ledger *ledger = actor.ledger;
	struct bucket *bucket = ledger_at(ledger, ticket_bucket(ticket));
	struct active_bucket active;
	amount block = one_block(bytes);

	if (count_find_active(actor, ticket, &active)) {
		amount_add(&bucket->free, block);
		meter_free(ledger, active.meter, bucket->record.key[BUCKET_ROUTE], block);
		meter_free(ledger, &active.thread->total, bucket_route(ledger, bucket)->total,
			   block);
	} else if (bucket->is_common) {
		free_in_common(actor, bucket, block);
	} else if (own_line(actor, ticket)) {
		before_step(actor, bucket_route(ledger, bucket));
		bucket_lose(ledger, ticket, FREED_BY_OWNER, block, NULL);
	} else if (actor.thread && !ledger_is_solo(&ledger->view)) {
		foreign_free(ledger, ledger_at(ledger, actor.thread), ticket, block);
	} else {
		before_step(actor, bucket_route(ledger, bucket));
		foreign_free_at_once(ledger, pool_of(actor), ticket, block);
	}
}

ticket_t count_realloc(struct actor actor, ref event, uint64_t bytes, ticket_t old,
		       uint64_t old_bytes)
{
	ticket_t new = count_alloc(actor, event, bytes);

	count_free(actor, old, old_bytes);
	return new;
}

ticket_t count_unclaim(struct actor actor, ticket_t ticket, uint64_t bytes)
{
	if (!ticket_generation(ticket))
		return ticket;
	before_step(actor, route_of(actor.ledger, ticket));
	bucket_lose(actor.ledger, ticket, UNCLAIMED, one_block(bytes), NULL);
	return ticket_of(ticket_bucket(ticket), 0);
}

ticket_t count_claim(struct actor actor, ticket_t ticket, uint64_t bytes)
{
	struct ledger *ledger = actor.ledger;
	const struct route *from = route_of(ledger, ticket);
	ref event = from->record.key[ROUTE_EVENT];
	amount block = one_block(bytes);

	if (!actor.thread || is_global(ledger, event) || own_line(actor, ticket))
		return ticket;
	ref at = thread_bucket(ledger, actor.thread, event);

	if (!at)
		return ticket;
	struct thread *thread = ledger_at(ledger, actor.thread);
	struct bucket *bucket = ledger_at(ledger, at);
	struct line *line = ledger_at(ledger, bucket->line);
	unsigned pools = from->record.key[ROUTE_POOL] == thread->pool ? 0 : IN_POOL;

	thread_close_meters(ledger, thread, event);
	bucket_lose(ledger, ticket, CLAIMED, block, NULL);
	rows_step(ledger, from, pools, -block);
	rows_step(ledger, bucket_route(ledger, bucket), pools | IN_ACCOUNTS, block);
	meter_adopt(&line->meter, block);
	meter_adopt(&thread->total, block);
	amount_add(&bucket->claimed, block);
	return ticket_of(at, bucket->generation);
}

ticket_t count_alloc_reentered(struct ledger *ledger, uint64_t bytes)
{
	ledger_report_trouble(ledger, TROUBLE_REENTERED);
	return alloc_in_common((struct actor){ .ledger = ledger }, ledger->overflow_bucket,
			       one_block(bytes));
}

void count_free_reentered(struct ledger *ledger, uint64_t bytes)
{
	ledger_report_trouble(ledger, TROUBLE_REENTERED);
	free_in_common((struct actor){ .ledger = ledger },
		       ledger_at(ledger, ledger->overflow_bucket), one_block(bytes));
}
