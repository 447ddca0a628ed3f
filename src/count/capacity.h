/*
 * MySQL's rules for the watermarks of a row that is summed from buckets, as plain arithmetic.
 * A capacity is the distance from a level to one of its marks.
 */
#pragma once

#include "base/amount.h"

struct capacity {
	amount alloc; /* high - current */
	amount free;  /* current - low */
};

/* How a part of a row's level moved over some time. */
struct interval {
	amount start, end, high, low;
};

static inline struct interval interval_of_one_step(amount change)
{
	return (struct interval){ NOTHING, change, amount_max(change, NOTHING),
				  amount_min(change, NOTHING) };
}

/*
 * Returns a shared row's capacity after an interval of one of its meters.
 *
 * If nothing else moved the row meanwhile (`alone`), a mark moves only by what exceeded the row's
 * capacity, which is exact. Otherwise the meter's extremes may have coincided with those of all
 * others, so its capacities are added. That never understates a peak, but the error accumulates.
 */
static inline struct capacity capacity_carry(struct capacity parent, struct interval interval,
					     bool alone)
{
	struct capacity own = { interval.high - interval.end, interval.end - interval.low };
	amount net = interval.end - interval.start;

	if (!alone)
		return (struct capacity){ parent.alloc + own.alloc, parent.free + own.free };
	return (struct capacity){ amount_max(parent.alloc - net, own.alloc),
				  amount_max(parent.free + net, own.free) };
}

/* The marks of the intervals that are still open, summed for one row. */
struct collected_marks {
	amount start, current, high, low;
	amount missing_free_capacity;
};

/*
 * Adds an open interval to the sum. Remote frees that the owner has not seen yet can put its level
 * below its own low mark. The shortfall is noted as missing free capacity.
 */
static inline void capacity_collect(struct collected_marks *sum, struct interval open)
{
	sum->start += open.start;
	sum->current += open.end;
	sum->high += amount_max(open.high, open.end);
	sum->low += open.low;
	sum->missing_free_capacity += amount_max(open.low - open.end, NOTHING);
}

/* Lowers the summed low marks by the missing free capacity. */
static inline struct interval capacity_normalise(const struct collected_marks *sum)
{
	return (struct interval){ sum->start, sum->current, sum->high,
				  sum->low - sum->missing_free_capacity };
}

/* Summed capacities can exceed the level, so this keeps a low mark between 0 and the level. */
static inline amount capacity_clamp_low(amount low, amount current)
{
	return amount_max(amount_min(low, current), NOTHING);
}
