#include "count/meter.h"

#include "count/watermark.h"

/*
 * A window reaches past the marks by at most this fraction of their distance, so that a small row
 * has a small error.
 */
enum { GROWTH_DIVISOR = 8 };

static void move_low(struct meter *meter, amount level)
{
	amount_store(&meter->low, amount_min(amount_load(&meter->low), level));
}

/*
 * Returns the level, less the blocks that bucket_remove_blocks has taken out since the last call.
 * That function has lowered the shared rows already, so the window moves down without touching
 * them.
 */
static amount apply_removals(struct meter *meter)
{
	amount unseen = amount_load(&meter->removed) - meter->removed_seen;
	amount level = meter->top - meter->room - unseen;

	meter->removed_seen += unseen;
	meter->ceiling -= unseen;
	meter->floor -= unseen;
	move_low(meter, level);
	return level;
}

/* The marks so far become past marks, and new ones start at `level`. */
static void restart_marks(struct meter *meter, amount level)
{
	amount_store(&meter->past_high,
		     amount_max(amount_load(&meter->past_high), amount_load(&meter->high)));
	amount_store(&meter->past_low,
		     amount_min(amount_load(&meter->past_low), amount_load(&meter->low)));
	amount_store(&meter->start, level);
	amount_store(&meter->high, level);
	amount_store(&meter->low, level);
}

static amount open_level(struct meter *meter, ref route)
{
	amount level = apply_removals(meter);

	if (!meter->route) {
		restart_marks(meter, level);
		atomic_store_explicit(&meter->route, route, memory_order_release);
	}
	return level;
}

static void move_window(struct ledger *ledger, struct meter *meter, amount floor, amount level,
			amount ceiling)
{
	amount shift = ceiling - meter->ceiling;
	struct reservation change = { shift, shift - (floor - meter->floor),
				      (level - floor)[BYTES] };

	rows_reserve(ledger, ledger_at(ledger, meter->route), change);
	meter->ceiling = ceiling;
	meter->floor = floor;
}

/* A thread's total may not reserve past the dump threshold, or it would cross it unseen. */
static int64_t stop_at_threshold(struct ledger *ledger, const struct meter *meter,
				 int64_t level_bytes, int64_t ceiling_bytes)
{
	const struct route *route = ledger_at(ledger, meter->route);

	if (route->total)
		return ceiling_bytes;
	int64_t limit =
		level_bytes + rows_watch_threshold(ledger, level_bytes - meter->floor[BYTES]);

	return ceiling_bytes < limit ? ceiling_bytes : limit;
}

/* If the level has left the window in blocks or bytes, reserves a new window in that measure. */
static ALWAYS_INLINE void update_window(struct ledger *ledger, struct meter *meter, amount level)
{
	amount outside = ((meter->ceiling - level) | (level - meter->floor)) >> 63;

	if (amount_signs(outside)) {
		amount ceiling = level, floor = level;

		if (ledger->precision[BYTES]) {
			amount high = amount_load(&meter->high), low = amount_load(&meter->low);
			amount growth = (high - low) / GROWTH_DIVISOR;

			ceiling = amount_min(level + ledger->precision, high + growth);
			floor = amount_max(level - ledger->precision, low - growth);
			floor = amount_min(amount_max(floor, NOTHING), level);
		}
		if (ledger->threshold_bytes && outside[BYTES])
			ceiling[BYTES] =
				stop_at_threshold(ledger, meter, level[BYTES], ceiling[BYTES]);
		move_window(ledger, meter, (floor & outside) | (meter->floor & ~outside), level,
			    (ceiling & outside) | (meter->ceiling & ~outside));
	}
	meter_set_level(meter, level);
}

/* An allocation can move only the high mark. */
void meter_alloc(struct ledger *ledger, struct meter *meter, ref route, amount block)
{
	amount level = open_level(meter, route) + block;

	meter_move_high(meter, level);
	update_window(ledger, meter, level);
}

/* A free can move only the low mark. */
void meter_free(struct ledger *ledger, struct meter *meter, ref route, amount block)
{
	amount level = open_level(meter, route) - block;

	move_low(meter, level);
	update_window(ledger, meter, level);
}

void meter_close(struct ledger *ledger, struct meter *meter)
{
	if (!meter->route)
		return;
	amount level = apply_removals(meter);
	struct interval interval = { amount_load(&meter->start), level, amount_load(&meter->high),
				     amount_load(&meter->low) };

	rows_carry(ledger, ledger_at(ledger, meter->route), interval);
	move_window(ledger, meter, level, level, level);
	atomic_store_explicit(&meter->route, 0, memory_order_release);
	meter_set_level(meter, level);
}

void meter_adopt(struct meter *meter, amount block)
{
	amount level = apply_removals(meter) + block;

	meter_move_high(meter, level);
	meter->ceiling = meter->floor = level;
	meter_set_level(meter, level);
}

void meter_reset(struct meter *meter)
{
	amount level = apply_removals(meter);

	restart_marks(meter, level);
	amount_store(&meter->past_high, level);
	amount_store(&meter->past_low, level);
	meter_set_level(meter, level);
}

void meter_clear(struct meter *meter)
{
	meter->top = meter->room = meter->ceiling = meter->floor = NOTHING;
	meter->removed_seen = amount_load(&meter->removed);
	meter_reset(meter);
}
