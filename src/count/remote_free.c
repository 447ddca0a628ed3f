#include "count/remote_free.h"

#include "count/bucket.h"
#include "ledger/registry.h"

/* The budget is earned, up to the precision, so a few foreign frees blur no mark. */
enum { BUDGET_DIVISOR = 16 };

static void open_cell(struct ledger *ledger, struct cell *cell, ticket_t ticket, ref to_pool)
{
	const struct bucket *bucket = ledger_at(ledger, ticket_bucket(ticket));
	ref from_pool = bucket_route(ledger, bucket)->record.key[ROUTE_POOL];

	atomic_store_explicit(&cell->generation, bucket->generation, memory_order_relaxed);
	atomic_store_explicit(&cell->handoff, registry_handoff(ledger, from_pool, to_pool),
			      memory_order_relaxed);
	atomic_store_explicit(&cell->ticket, ticket, memory_order_release);
	finish_stores();
}

/* Returns what it sent. */
static amount send_cell(struct ledger *ledger, struct cell *cell)
{
	amount blocks = amount_load(&cell->sum);

	if (!amount_is_zero(blocks))
		bucket_lose(ledger, cell->ticket, cell_departure(cell), blocks, cell);
	return blocks;
}

static void send_own(struct ledger *ledger, struct thread *thread, struct cell *cell)
{
	amount sent = send_cell(ledger, cell);

	thread->unsent_room += sent;
	thread->foreign_sum += sent;
}

static void send_all(struct ledger *ledger, struct thread *thread)
{
	for (int i = 0; i < THREAD_CELLS; i++)
		if (thread->cells[i].sum.of[COUNT])
			send_own(ledger, thread, &thread->cells[i]);
}

/* The cells must be empty. */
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

void foreign_free(struct ledger *ledger, struct thread *thread, ticket_t ticket, amount block)
{
	const struct bucket *bucket = ledger_at(ledger, ticket_bucket(ticket));
	struct cell *cell = foreign_cell(thread, ticket);

	if (cell->ticket != ticket || cell->generation != bucket->generation) {
		send_own(ledger, thread, cell);
		open_cell(ledger, cell, ticket, thread->pool);
	}
	amount_add(&cell->sum, block);
	thread->unsent_room -= block;
	if (!amount_signs(thread->unsent_room))
		return;
	send_all(ledger, thread);
	set_budget(ledger, thread,
		   amount_min(thread->foreign_sum / BUDGET_DIVISOR, ledger->precision));
}

void foreign_free_at_once(struct ledger *ledger, ref pool, ticket_t ticket, amount block)
{
	struct cell cell = { 0 };

	open_cell(ledger, &cell, ticket, pool);
	amount_store(&cell.sum, block);
	send_cell(ledger, &cell);
}

void foreign_close(struct ledger *ledger, struct thread *thread)
{
	if (amount_is_zero(thread->foreign_sum))
		return;
	send_all(ledger, thread);
	set_budget(ledger, thread, NOTHING);
	thread->foreign_sum = NOTHING;
	for (int i = 0; i < THREAD_CELLS; i++)
		atomic_store_explicit(&thread->cells[i].ticket, 0, memory_order_relaxed);
}
