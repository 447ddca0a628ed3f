/*
 * A meter keeps the marks of one of a thread's rows, and holds slack in the shared rows so that
 * most calls touch nothing shared. Only the owner may call, and no lock is taken.
 */
#pragma once

#include "ledger/records.h"

/* The commonest overrun is a new high mark with nothing else to do. This is how far it moves. */
static ALWAYS_INLINE amount meter_overrun(const struct meter *meter, amount block)
{
	return -amount_negative_part(meter->room - block);
}

/* Negative if the overrun needs meter_alloc: it leaves the window, or the inbox has news. */
static ALWAYS_INLINE amount meter_distance_to_limit(const struct meter *meter, amount overrun)
{
	return (meter->ceiling - meter->top - overrun) |
	       (meter->removed_seen - amount_load(&meter->removed));
}

static ALWAYS_INLINE void meter_raise(struct meter *meter, amount block, amount overrun)
{
	amount_add(&meter->high, overrun);
	meter->top += overrun;
	meter->span += overrun;
	meter->room += overrun - block;
}

/* How much of its reservation lies above its level. */
static ALWAYS_INLINE amount meter_unused(const struct meter *meter)
{
	return meter->ceiling - meter->top + meter->room;
}

/* For a new owner. */
void meter_clear(struct meter *meter);

/* Each starts an interval on `route` unless one is open. */
void meter_alloc(struct ledger *ledger, struct meter *meter, ref route, amount block);
void meter_free(struct ledger *ledger, struct meter *meter, ref route, amount block);

/*
 * Ends the interval, if one is open: returns the slack, and carries the capacities to the parents.
 */
void meter_close(struct ledger *ledger, struct meter *meter);

/* Raises the thread's own row and no shared one. The meter must be closed. */
void meter_adopt(struct meter *meter, amount block);

/* Low = high = the level. */
void meter_reset(struct meter *meter);
