#include "report/reset.h"

#include <linux/futex.h>

#include "base/os.h"
#include "ledger/request.h"
#include "report/tally.h"

enum { SLEEP_NS = 1000000, MAX_SLEEPS = 1000, ATTEMPTS = 4 };

/* These reread the level at each try, so a concurrent change cannot leave a stale mark. */
static void raise_to(_Atomic int64_t *mark, const _Atomic int64_t *level)
{
	for (int64_t old = *mark, now; old < (now = *level);)
		if (atomic_compare_exchange_weak(mark, &old, now))
			return;
}

static void lower_to(_Atomic int64_t *mark, const _Atomic int64_t *level)
{
	for (int64_t old = *mark, now; old > (now = *level);)
		if (atomic_compare_exchange_weak(mark, &old, now))
			return;
}

static void restart_row(const struct row_tally *shared)
{
	struct row *row = shared->row;
	amount reserved = amount_load(&row->reserved);
	/* Unsent frees will add to the capacity when they arrive, but they predate the reset. */
	amount past_capacity = shared->earlier_capacity + shared->sums.unsent;

	amount_store(&row->high, reserved);
	amount_store(&row->low, reserved);
	amount_store(&row->widest, amount_load(&row->slack));
	amount_store(&row->free_capacity, NOTHING);
	amount_store(&row->reset_free, shared->sums.free);
	row->reached_bytes = 0;
	for (enum measure measure = COUNT; measure < MEASURES; measure++) {
		row->alloc_capacity.of[measure] -= past_capacity[measure];
		/* A thread that moved meanwhile may have compared itself with the old marks. */
		raise_to(&row->high.of[measure], &row->reserved.of[measure]);
		lower_to(&row->low.of[measure], &row->reserved.of[measure]);
		raise_to(&row->widest.of[measure], &row->slack.of[measure]);
	}
}

static void restart_extension(struct extension *extension)
{
	for (int i = 0; extension && i < SIZE_POWERS; i++)
		extension->sizes[i].alloc_count = extension->sizes[i].current_count;
	if (extension && extension->has_shared_level) {
		extension->peak_bytes = extension->shared_level_bytes;
		raise_to(&extension->peak_bytes, &extension->shared_level_bytes);
	}
}

/* Only the owner may write the sums, so a reset stores baselines that readers subtract. */
static void set_baselines(const struct meter_tally *meters, size_t count)
{
	for (const struct meter_tally *own = meters; own < meters + count; own++) {
		if (!own->meter)
			continue;
		amount_store(&own->meter->reset_level,
			     amount_min(sums_current(&own->sums), own->high));
		amount_store(&own->meter->reset_free, own->sums.free);
		amount_store(&own->meter->reset_by_others, own->sums.by_others);
		own->meter->reset_thread_id = own->thread_id;
	}
}

/*
 * Two resets at once would both take the same capacity out of a row, so they take turns. The holder
 * of the turn may have been stopped or killed, so the turn is taken over after a timeout. That is
 * counted in sleeps, because processes in different time namespaces share no clock.
 */
static uint32_t take_turn(_Atomic uint32_t *turn, int max_sleeps)
{
	for (int sleeps = 0;; sleeps++) {
		uint32_t seen = *turn, own = (seen + 1) | 1;

		if (seen % 2 && sleeps < max_sleeps)
			os_call(SYS_futex, turn, FUTEX_WAIT_PRIVATE, seen,
				&(struct timespec){ .tv_nsec = SLEEP_NS });
		else if (atomic_compare_exchange_strong(turn, &seen, own))
			return own;
	}
}

/* Stops early if it loses its turn. */
static const char *restart(const struct ledger_view *view, struct arena *scratch, uint32_t turn)
{
	struct ledger_header *header = view->header;
	struct tally tally;
	const char *error = tally_ledger(&tally, view, true, scratch);

	if (error || header->reset_turn != turn)
		return error;
	set_baselines(tally.threads, tally.counts[RECORD_THREAD]);
	set_baselines(tally.thread_events, tally.counts[RECORD_THREAD_EVENT]);
	header->reset_ns = header->high_ns = os_clock_ns(CLOCK_REALTIME);
	header->reset_epoch++;
	header->peak_number++;
	header->high_realloc_bytes = 0;
	restart_extension(view_find(view, header->extension, RECORD_EXTENSION));
	request_slow_path_of_all(view);
	for (size_t i = 0; i < tally.counts[RECORD_ROW] && header->reset_turn == turn; i++)
		restart_row(&tally.rows[i]);
	for (size_t i = 0; i < tally.counts[RECORD_HANDOFF] && header->reset_turn == turn; i++)
		amount_store(&tally.handoffs[i].handoff->reset_sum, tally.handoffs[i].sum);
	return NULL;
}

/* A reset that lost its turn may have written stale figures, so it starts again. */
const char *reset_ledger(const struct ledger_view *view, struct arena *scratch)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		uint32_t turn = take_turn(&view->header->reset_turn, MAX_SLEEPS << attempt);
		const char *error = restart(view, scratch, turn);

		if (atomic_compare_exchange_strong(&view->header->reset_turn, &turn, turn + 1) ||
		    error)
			return error;
	}
	return "other resets keep interrupting this one";
}
