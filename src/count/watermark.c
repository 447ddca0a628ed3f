#include "count/watermark.h"

#include "count/peak.h"
#include "ledger/request.h"

#define NO_MOVE INT64_MIN

/* Raises reached_bytes. A value above the high mark must be from before a reset, so is dropped. */
static void note_reached(struct row *row, int64_t bytes)
{
	if (counter_raise(&row->reached_bytes, bytes) && bytes > row->high.of[BYTES])
		row->reached_bytes = 0;
}

static NOINLINE void note_new_high(struct ledger *ledger, struct row *row, int64_t bytes,
				   int64_t surplus_bytes)
{
	note_reached(row, bytes - row->widest.of[BYTES] + surplus_bytes);
	if (row != ledger->global_row)
		return;
	atomic_store_explicit(&ledger->view.header->high_bytes, bytes, memory_order_relaxed);
	if (!ledger->notes_each_peak)
		peak_note(ledger);
}

void rows_end_windows(struct ledger *ledger)
{
	struct row *row;

	view_each(&ledger->view, RECORD_ROW, row) {
		amount level = amount_load(&row->reserved);

		amount_store(&row->high,
			     level + amount_max(amount_load(&row->alloc_capacity), NOTHING));
		amount_store(&row->low,
			     level - amount_max(amount_load(&row->free_capacity), NOTHING));
	}
	ledger->precision = NOTHING;
	ledger->notes_each_peak = false;
	ledger->view.header->has_windows = false;
}

/*
 * Moves a row's reservation, and the mark on that side along with it. If a reset comes between the
 * two, the value from before it must not become the new mark, so the reservation is read again.
 * Returns the mark if it has moved, and otherwise NO_MOVE.
 */
static ALWAYS_INLINE int64_t shift_and_mark(const struct ledger_header *header,
					    _Atomic int64_t *reserved, _Atomic int64_t *mark,
					    int64_t shift)
{
	uint32_t epoch = header->reset_epoch;
	int64_t value = counter_add(reserved, shift);

	for (int64_t old = *mark; shift > 0 ? old < value : old > value;) {
		if (epoch != header->reset_epoch) {
			epoch = header->reset_epoch;
			value = *reserved;
		} else if (atomic_compare_exchange_weak(mark, &old, value)) {
			return value;
		}
	}
	return NO_MOVE;
}

/* Slack grows before the reservation and shrinks after it, to keep struct row's invariant. */
static ALWAYS_INLINE void reserve_measure(struct ledger *ledger, struct row *row,
					  const struct reservation *change, enum measure measure)
{
	const struct ledger_header *header = ledger->view.header;
	_Atomic int64_t *slack = &row->slack.of[measure], *reserved = &row->reserved.of[measure];
	int64_t shift = change->shift[measure], widen = change->widen[measure];

	if (widen > 0)
		counter_raise(&row->widest.of[measure], counter_add(slack, widen));
	/* A rise can move only the high mark, and a fall only the low mark. */
	if (shift < 0) {
		shift_and_mark(header, reserved, &row->low.of[measure], shift);
	} else if (shift > 0) {
		int64_t high = shift_and_mark(header, reserved, &row->high.of[measure], shift);

		if (high != NO_MOVE && measure == BYTES)
			note_new_high(ledger, row, high, change->surplus_bytes);
	}
	if (widen < 0)
		counter_add(slack, widen);
}

static ALWAYS_INLINE void update_gauge(struct row *row)
{
	int64_t reserved = counter_load(&row->reserved.of[BYTES]);

	if (row->record.key[ROW_SCOPE] > SCOPE_POOL)
		return;
	counter_raise(&row->gauge.high_bytes, reserved);
	counter_lower(&row->gauge.low_bytes, reserved - counter_load(&row->slack.of[BYTES]));
}

static ALWAYS_INLINE void reserve(struct ledger *ledger, struct row *row,
				  const struct reservation *change)
{
	/* With one thread, a change that passes no mark needs no locked instruction. */
	if (__libc_single_threaded && amount_is_zero(change->widen)) {
		amount reserved = amount_load(&row->reserved) + change->shift;

		if (!amount_signs((amount_load(&row->high) - reserved) |
				  (reserved - amount_load(&row->low)))) {
			amount_store(&row->reserved, reserved);
			update_gauge(row);
			return;
		}
	}
	reserve_measure(ledger, row, change, COUNT);
	reserve_measure(ledger, row, change, BYTES);
	update_gauge(row);
}

void rows_reserve(struct ledger *ledger, const struct route *route, struct reservation change)
{
	for (enum scope scope = 0; scope < SCOPES; scope++)
		reserve(ledger, ledger_at(ledger, route->rows[scope]), &change);
}

/* This needs the locked add even with one thread, because a reset from outside writes too. */
static void add_capacity(struct shared_amount *capacity, amount change)
{
	for (enum measure measure = COUNT; measure < MEASURES; measure++)
		if (change[measure])
			capacity->of[measure] += change[measure];
}

static void carry(struct ledger *ledger, struct row *row, struct interval interval)
{
	struct capacity before = { amount_load(&row->alloc_capacity),
				   amount_load(&row->free_capacity) };

	acquire_fence();
	/*
	 * A second thread may start at any moment. So the thread count is read after the
	 * capacities, and the result is added as a difference instead of stored.
	 */
	struct capacity after =
		capacity_carry(before, interval, ledger_is_single_threaded(&ledger->view));

	add_capacity(&row->alloc_capacity, after.alloc - before.alloc);
	add_capacity(&row->free_capacity, after.free - before.free);
	note_reached(row, (interval.high - interval.start)[BYTES]);
}

void rows_carry(struct ledger *ledger, const struct route *route, struct interval interval)
{
	/* With no slack, the reservations are the marks. */
	if (amount_is_zero(ledger->precision))
		return;
	for (enum scope scope = 0; scope < SCOPES; scope++)
		carry(ledger, ledger_at(ledger, route->rows[scope]), interval);
}

static void step(struct ledger *ledger, const struct route *route, unsigned scopes, amount change)
{
	for (enum scope scope = 0; scope < SCOPES; scope++) {
		if (!(scopes & 1U << scope) || !route->rows[scope])
			continue;
		struct row *row = ledger_at(ledger, route->rows[scope]);

		reserve(ledger, row, &(struct reservation){ .shift = change });
		if (!amount_is_zero(ledger->precision))
			carry(ledger, row, interval_of_one_step(change));
	}
}

void rows_step(struct ledger *ledger, const struct route *route, unsigned scopes, amount change)
{
	if (amount_is_zero(change))
		return;
	step(ledger, route, scopes, change);
	step(ledger, ledger_at(ledger, route->total), scopes, change);
}

int64_t rows_watch_threshold(struct ledger *ledger, int64_t surplus_bytes)
{
	int64_t threshold = ledger->threshold_bytes;

	if (!threshold)
		return INT64_MAX / 2;
	const struct row *row = ledger->global_row;
	int64_t live = row->reserved.of[BYTES] - row->slack.of[BYTES] + surplus_bytes -
		       ledger->view.header->unsent_budgets.of[BYTES];
	int64_t next = threshold;

	while (next < live)
		next += next / 4 + (next < 4);
	if (next != threshold &&
	    atomic_compare_exchange_strong(&ledger->threshold_bytes, &threshold, next))
		request_post(&ledger->view, REQUEST_THRESHOLD);
	return next - live;
}
