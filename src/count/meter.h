/*
 * A meter keeps the marks of one of a thread's rows. It reserves a window in the shared rows, so
 * that most calls touch nothing shared (see struct meter). Only the owner may call these, and they
 * take no lock.
 */
#pragma once

#include "ledger/records.h"

/* Sets the limits so that calls avoid the slow path until they pass a mark or leave the window. */
static ALWAYS_INLINE void meter_set_level(struct meter *meter, amount level)
{
	amount top = amount_min(amount_load(&meter->high), meter->ceiling);
	amount bottom = amount_max(amount_load(&meter->low), meter->floor);

	meter->top = top;
	meter->room = top - level;
	meter->span = top - bottom;
}

static ALWAYS_INLINE void meter_move_high(struct meter *meter, amount level)
{
	amount_store(&meter->high, amount_max(amount_peek(&meter->high), level));
}

/* Negative if other threads have removed blocks that are still in the level. */
static ALWAYS_INLINE amount meter_unseen(const struct meter *meter)
{
	return meter->removed_seen - amount_load(&meter->removed);
}

/* How far the block would take the level past `top`. This is usually just a new high mark. */
static ALWAYS_INLINE amount meter_overrun(const struct meter *meter, amount block)
{
	return -amount_negative_part(meter->room - block);
}

/* Negative if meter_alloc is needed: the block leaves the window, or there are unseen removals. */
static ALWAYS_INLINE amount meter_distance_to_limit(const struct meter *meter, amount overrun)
{
	return (meter->ceiling - meter->top - overrun) | meter_unseen(meter);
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

/* Zeroes the meter for a new owner. */
void meter_clear(struct meter *meter);

/* Each starts an interval on `route` unless one is open. */
void meter_alloc(struct ledger *ledger, struct meter *meter, ref route, amount block);
void meter_free(struct ledger *ledger, struct meter *meter, ref route, amount block);

/* Ends any open interval: gives up the window, and carries the capacities to the shared rows. */
void meter_close(struct ledger *ledger, struct meter *meter);

/* Adds a claimed block to the thread's own row and to no shared one. The meter must be closed. */
void meter_adopt(struct meter *meter, amount block);

/* Sets the low and high marks to the current level. */
void meter_reset(struct meter *meter);
