#include "report/figures.h"

#include "ledger/records.h"

struct marks {
	amount high, low;
	amount reached; /* the true peak is at least this */
};

static amount clamp(amount value, amount least, amount most)
{
	return amount_max(amount_min(value, most), least);
}

/* Clamps to a range that holds any true figure, and in which no difference overflows. */
static amount plausible(amount value)
{
	const int64_t most = INT64_MAX / 4;

	for (enum measure measure = COUNT; measure < MEASURES; measure++)
		value[measure] = value[measure] < 0    ? 0 :
				 value[measure] > most ? most :
							 value[measure];
	return value;
}

/* The levels between which a row's true level lies. */
struct bounds {
	amount least, most;
};

/* A sum may wrap, which keeps differences right. This shows a wrapped sum as INT64_MAX. */
static amount saturate(amount sum)
{
	return (sum | sum >> 63) & INT64_MAX;
}

/*
 * A running program's sums are read at slightly different moments. If their difference is out of
 * bounds, the sum that was read too early is increased to fit.
 */
static void fill(struct tally *tally, const struct sums *sums, amount reset_free,
		 struct marks marks, struct bounds bounds, struct summary_row *out)
{
	amount high = plausible(marks.high), as_read = sums_current(sums);
	amount current = clamp(clamp(plausible(as_read), bounds.least, bounds.most), NOTHING, high);
	amount free = sums->free + amount_max(as_read - current, NOTHING);
	amount low = capacity_clamp_low(plausible(marks.low), current);

	tally->clamps += !amount_is_zero(current - as_read);
	/* A reset that raced with a thread can leave a baseline a little above the sum. */
	free -= reset_free;
	free = saturate(free & ~((free < 0) & (free > -INT64_MAX / 1024)));
	free = amount_min(free, INT64_MAX - current);
	if (!tally->view->header->reset_epoch)
		low = NOTHING;
	out->count_alloc = (free + current)[COUNT];
	out->bytes_alloc = (free + current)[BYTES];
	out->count_free = free[COUNT];
	out->bytes_free = free[BYTES];
	out->low_count = low[COUNT];
	out->low_bytes = low[BYTES];
	out->current_count = current[COUNT];
	out->current_bytes = current[BYTES];
	out->high_count = high[COUNT];
	out->high_bytes = high[BYTES];
	out->high_bytes_error = (high - clamp(plausible(marks.reached), current, high))[BYTES];
}

/* How much of the row's frees can ever have been waiting in batches at one time. */
static amount unsent_bound(const struct tally *tally, const struct sums *sums)
{
	return amount_min(amount_load(&tally->view->header->unsent_budgets_high),
			  saturate(sums->by_others));
}

/*
 * Marks from the capacities. They are exact for one thread and tight for small rows, but their
 * error accumulates.
 */
static struct marks marks_by_capacity(const struct row_tally *shared, bool is_single_threaded)
{
	amount current = sums_current(&shared->sums);
	struct capacity carried = { amount_load(&shared->row->alloc_capacity) + shared->sums.unsent,
				    amount_load(&shared->row->free_capacity) };
	struct capacity all =
		capacity_carry(carried, capacity_normalise(&shared->open), is_single_threaded);

	return (struct marks){ current + all.alloc, current - all.free, current };
}

/* A thread may have been killed or stopped after it added to its sum, and before the shared level.
 */
static int64_t exact_peak_bytes(const struct tally *tally, const struct row_tally *shared)
{
	int64_t peak_bytes = view_extension(tally->view)->peak_bytes;
	int64_t level_bytes = sums_current(&shared->sums)[BYTES];

	return !tally->moved_bytes && level_bytes > peak_bytes ? level_bytes : peak_bytes;
}

/* The reservations give a range that holds the true marks. This clamps the capacities' into it. */
static struct marks shared_marks(const struct tally *tally, const struct row_tally *shared)
{
	const struct row *row = shared->row;
	/* A reset can come between a thread's read of the high mark and its reservation. */
	amount high = amount_max(amount_load(&row->high), amount_load(&row->reserved));
	amount low = amount_load(&row->low);

	acquire_fence();
	if (!tally->view->header->precision_bytes && !tally->view->header->has_windows)
		return (struct marks){ high, low, high };
	bool is_single_threaded = ledger_is_single_threaded(tally->view);
	struct marks marks = marks_by_capacity(shared, is_single_threaded);
	amount unsent = unsent_bound(tally, &shared->sums);
	amount widest = amount_load(&row->widest);
	amount reached = amount_max(high - widest, one_block((uint64_t)row->reached_bytes));

	reached = amount_max(reached, one_block((uint64_t)shared->largest_gain_bytes));
	reached[COUNT] = (high - widest)[COUNT];
	marks.high = amount_max(marks.high, sums_current(&shared->sums));
	marks.high = clamp(marks.high, amount_min(reached - unsent, high), high);
	marks.low = clamp(marks.low, low - widest - unsent, low);
	marks.reached = is_single_threaded ? marks.high : reached - unsent;
	if (view_extension(tally->view)->has_shared_level &&
	    row->record.key[ROW_SCOPE] == SCOPE_GLOBAL && !row->record.key[ROW_EVENT])
		marks.high[BYTES] = marks.reached[BYTES] = exact_peak_bytes(tally, shared);
	return marks;
}

static const struct bounds no_bounds = { { 0, 0 }, { INT64_MAX / 4, INT64_MAX / 4 } };

/* The reservations bound the level at one moment, which the sums of a busy program cannot. */
static struct bounds bounds_by_reservation(const struct tally *tally,
					   const struct row_tally *shared)
{
	const struct row *row = shared->row;
	amount slack = amount_load(&row->slack);

	acquire_fence();
	amount reserved = plausible(amount_load(&row->reserved));

	acquire_fence();
	slack = plausible(amount_max(slack, amount_load(&row->slack)));
	return (struct bounds){ reserved - slack - plausible(unsent_bound(tally, &shared->sums)),
				reserved };
}

int64_t figures_error_of(double variance)
{
	const double normal_95 = 1.96, most = 1e18;
	double error = normal_95 * __builtin_sqrt(variance > 0 ? variance : 0);

	return (int64_t)(error < most ? error : most);
}

/*
 * In light mode the sums are estimates. Each error allows for one more sample of the longest
 * period. A peak is the highest of many estimates, so its error grows with the logarithm of their
 * number.
 */
static void add_errors_of_sampling(const struct tally *tally, const struct sums *sums,
				   struct summary_row *out)
{
	const double ln_2 = 0.693, ln_20 = 3, square_of_normal_95 = 3.84;
	const struct extension *extension = view_extension(tally->view);
	double unit = tally->view->header->variance_unit,
	       period = (double)extension->longest_period_bytes;
	double high_variance = (double)extension->high_variance * unit;
	double tries = ln_2 * (64 - __builtin_clzl((uint64_t)extension->samples_taken | 1));

	if (!extension->is_light)
		return;
	if (high_variance > (double)out->high_bytes * period)
		high_variance = (double)out->high_bytes * period;
	int64_t high_error =
		out->high_bytes_error + figures_error_of((high_variance + period * period) * 2 *
							 (tries + ln_20) / square_of_normal_95);

	out->current_bytes_error +=
		figures_error_of((double)sums->variance * unit + period * period);
	out->high_bytes_error = high_error < out->high_bytes ? high_error : out->high_bytes;
}

void figures_of_shared_row(struct tally *tally, const struct row_tally *shared,
			   struct summary_row *out)
{
	const struct sums *sums = &shared->sums;

	struct bounds bounds = bounds_by_reservation(tally, shared);

	/* If little has moved, the sums are more accurate than the bounds. */
	fill(tally, sums, amount_load(&shared->row->reset_free), shared_marks(tally, shared),
	     tally->has_moved_much ? bounds : no_bounds, out);
	int64_t above = bounds.most[BYTES] - out->current_bytes;
	int64_t below = out->current_bytes - bounds.least[BYTES];
	int64_t error = above > below ? above : below;

	tally->clamps += above < 0 || below < 0;
	out->current_bytes_error = !tally->has_moved_much     ? 0 :
				   error < tally->moved_bytes ? error :
								tally->moved_bytes;
	add_errors_of_sampling(tally, sums, out);
	amount orphans = amount_min(plausible(sums->orphans),
				    (amount){ out->current_count, out->current_bytes });

	out->orphan_count = orphans[COUNT];
	out->orphan_bytes = orphans[BYTES];
	out->lifetime_count_alloc = saturate(sums->lifetime_alloc)[COUNT];
	out->lifetime_bytes_alloc = saturate(sums->lifetime_alloc)[BYTES];
	out->lifetime_count_free = saturate(sums->free)[COUNT];
	out->lifetime_bytes_free = saturate(sums->free)[BYTES];
}

void figures_of_thread_row(struct tally *tally, const struct meter_tally *own,
			   struct summary_row *out)
{
	const struct meter *meter = own->meter;
	struct marks marks = { own->high, own->low, own->high - unsent_bound(tally, &own->sums) };
	amount by_others = own->sums.by_others;

	fill(tally, &own->sums, own->has_baseline ? amount_load(&meter->reset_free) : NOTHING,
	     marks, no_bounds, out);
	out->current_bytes_error = 0;
	add_errors_of_sampling(tally, &own->sums, out);
	if (own->has_baseline)
		by_others -= amount_load(&meter->reset_by_others);
	by_others = amount_min(amount_max(by_others, NOTHING),
			       (amount){ out->count_free, out->bytes_free });
	out->count_free_by_others = by_others[COUNT];
	out->bytes_free_by_others = by_others[BYTES];
}

void figures_fit_into(struct summary_row *part, const struct summary_row *whole)
{
	amount high = { part->high_count, part->high_bytes };
	amount fitted = clamp(high, (amount){ part->current_count, part->current_bytes },
			      (amount){ whole->high_count, whole->high_bytes });
	int64_t cut_bytes = (high - fitted)[BYTES];

	part->high_count = fitted[COUNT];
	part->high_bytes = fitted[BYTES];
	part->high_bytes_error -=
		cut_bytes < part->high_bytes_error ? cut_bytes : part->high_bytes_error;
}
