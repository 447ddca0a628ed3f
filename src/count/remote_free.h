/*
 * Foreign frees. They are never charged to the freeing thread: it notes them in a cell of its own,
 * which readers add up, and hands them back to the owner in batches. All of a thread's cells
 * share one budget, which bounds how far any mark can lag.
 */
#pragma once

#include "ledger/records.h"

static ALWAYS_INLINE struct cell *foreign_cell(struct thread *thread, ticket_t ticket)
{
	return &thread->cells[(uint64_t)(ticket_bucket(ticket) * 0x9e3779b1U) * THREAD_CELLS >> 32];
}

/* The fast path. Changes nothing unless it returns true. Any value is safe as the ticket. */
static ALWAYS_INLINE bool foreign_try_free(const struct ledger *ledger, struct thread *thread,
					   ticket_t ticket, amount block)
{
	struct cell *cell = foreign_cell(thread, ticket);

	if (atomic_load_explicit(&cell->ticket, memory_order_relaxed) != ticket || !ticket)
		return false;
	const struct bucket *bucket = ledger_at(ledger, ticket_bucket(ticket));
	amount room = thread->unsent_room - block;

	/* A free after the owner's exit is an orphan's, and must not join those from before. */
	if (amount_signs(room) | atomic_load_explicit(&thread->alarm, memory_order_relaxed) ||
	    atomic_load_explicit(&bucket->generation, memory_order_relaxed) !=
		    atomic_load_explicit(&cell->generation, memory_order_relaxed))
		return false;
	thread->unsent_room = room;
	amount_add(&cell->sum, block);
	return true;
}

/* These may take the registry lock and buckets' locks. */

void foreign_free(struct ledger *ledger, struct thread *thread, ticket_t ticket, amount block);

/* For a caller without cells, which belongs to `pool`. */
void foreign_free_at_once(struct ledger *ledger, ref pool, ticket_t ticket, amount block);

/* Hands everything back and gives up the budget: before a change of pool, and at exit. */
void foreign_close(struct ledger *ledger, struct thread *thread);
