#include "recorder/history.h"

#include "base/os.h"
#include "count/create.h"
#include "ledger/registry.h"

_Static_assert(HISTORY_EPOCHS <= UINT8_MAX, "a slot's number fits in a byte");

enum { EARLY_SERIES_FROM_BYTES = 1 << 20 };

/* Returns false if the ledger has no room for a timeline. */
static bool begin_change(struct history *history, struct ledger *ledger)
{
	ref at = history->timeline ? 0 : ledger_add_record(ledger, RECORD_TIMELINE);

	if (at)
		history->timeline = ledger_at(ledger, at);
	if (history->timeline)
		history->timeline->sequence++;
	return history->timeline;
}

static void end_change(struct history *history)
{
	history->timeline->sequence++;
}

/* A stack that is replaced gives up its series just by clearing its gauge. */
static struct record *subject_of(const struct ledger *ledger, const struct series_record *series)
{
	ref at = series->record.key[SERIES_SUBJECT];

	return at && gauge_of(ledger_at(ledger, at))->series == series->own_ref ?
		       ledger_at(ledger, at) :
		       NULL;
}

static bool is_of_whole_process(const struct record *subject)
{
	return subject->kind == RECORD_ROW && !subject->key[ROW_SUBJECT] &&
	       !subject->key[ROW_EVENT];
}

/* A past spike keeps a series for a while, but what is held now counts for more. */
static int64_t worth_of(const struct ledger *ledger, const struct series_record *series)
{
	enum { PAST_PEAK_DIVISOR = 8 };
	struct record *subject = subject_of(ledger, series);

	if (!subject)
		return -1;
	if (is_of_whole_process(subject))
		return INT64_MAX / 2;
	int64_t level = gauge_read(&ledger->view, subject, GAUGE_NOW).high_bytes;

	return level > series->peak_bytes / PAST_PEAK_DIVISOR ?
		       level :
		       series->peak_bytes / PAST_PEAK_DIVISOR;
}

/* The series that a subject of this size may take over, or NULL. */
static struct series_record *find_replaceable(struct history *history, const struct ledger *ledger,
					      int64_t level_bytes)
{
	struct series_record *series, *weakest = NULL;
	int64_t least = INT64_MAX / 2;

	if (level_bytes <= history->refused_bytes)
		return NULL;
	view_each(&ledger->view, RECORD_SERIES, series) {
		int64_t worth = worth_of(ledger, series);

		if (worth < least) {
			least = worth;
			weakest = series;
		}
	}
	if (level_bytes > 2 * least)
		return weakest;
	history->refused_bytes = 2 * least;
	return NULL;
}

static void set_extremes(struct extremes *extremes, struct level_range range)
{
	atomic_store_explicit(&extremes->low_bytes, range.low_bytes, memory_order_relaxed);
	atomic_store_explicit(&extremes->high_bytes, range.high_bytes, memory_order_relaxed);
}

/* Within a change. Before now, the subject held at most `past_bytes`, if that is not negative. */
static void join(struct history *history, struct ledger *ledger, ref subject, int64_t level_bytes,
		 int64_t past_bytes)
{
	ref at =
		history->series_count < LIMIT_SERIES ? ledger_add_record(ledger, RECORD_SERIES) : 0;
	struct series_record *series =
		at ? ledger_at(ledger, at) : find_replaceable(history, ledger, level_bytes);

	if (!at)
		history->has_refused = true;
	if (!series)
		return;
	struct record *former = subject_of(ledger, series);

	if (at) {
		history->series_count++;
		series->own_ref = at;
	} else if (former) {
		gauge_of(former)->series = 0;
	}
	series->record.key[SERIES_SUBJECT] = 0;
	series->peak_bytes = 0;
	for (unsigned i = 0; i < history->epoch_count; i++)
		set_extremes(&series->epochs[history->slots[i]],
			     (struct level_range){ history->has_refused || past_bytes < 0 ? -1 : 0,
						   past_bytes });
	series->record.key[SERIES_SUBJECT] = subject;
	gauge_of(ledger_at(ledger, subject))->series = series->own_ref;
}

struct row *history_row_of_sum(struct ledger *ledger, uint32_t scope, struct row *_Atomic *known)
{
	ref at = *known ? 0 : registry_row(ledger, scope, 0, 0);

	if (at)
		*known = ledger_at(ledger, at);
	return *known;
}

void history_add_objects(struct history *history, struct ledger *ledger, int64_t bytes)
{
	struct row *row = history_row_of_sum(ledger, SCOPE_OBJECTS, &history->objects_row);

	if (!row)
		return;
	int64_t level_bytes = atomic_fetch_add(&row->reserved.of[BYTES], bytes) + bytes;

	counter_raise(&row->gauge.high_bytes, level_bytes);
	counter_lower(&row->gauge.low_bytes, level_bytes);
}

void history_offer_stack(struct history *history, struct ledger *ledger, ref at,
			 int64_t new_level_bytes)
{
	struct stack *stack = ledger_at(ledger, at);

	/* A short process is spared the pages of a series, unless the stack is large. */
	if ((!history->epoch_count && new_level_bytes < EARLY_SERIES_FROM_BYTES) ||
	    !lock_try(&history->lock))
		return;
	if (!stack->gauge.series && begin_change(history, ledger)) {
		/* No epoch has restarted its gauge, which so holds the extremes of its whole life.
		 */
		join(history, ledger, at, new_level_bytes,
		     gauge_read(&ledger->view, &stack->record, GAUGE_EXTREMES).high_bytes);
		end_change(history);
	}
	lock_release(&history->lock);
}

/*
 * The place of the older of the two epochs that can best be spared: those that are narrowest for
 * their age. Past an eighth of the life, age counts no further, so the early life keeps its shape.
 */
static unsigned choose_merge(const struct history *history, int64_t now_ns)
{
	enum { LIFE_PARTS = 8, YOUNGEST_AGE_EPOCHS = 4 };
	const struct epoch *epochs = history->timeline->epochs;
	int64_t oldest_age = (now_ns - epochs[history->slots[0]].start_ns) / LIFE_PARTS;
	__int128 best_width = 1, best_age = 0;
	unsigned best = 0;

	for (unsigned i = 0; i + 1 < history->epoch_count; i++) {
		int64_t end_ns = counter_load(&epochs[history->slots[i + 1]].end_ns);
		int64_t width = end_ns - counter_load(&epochs[history->slots[i]].start_ns);
		int64_t age = now_ns - end_ns + YOUNGEST_AGE_EPOCHS * EPOCH_NS;

		age = age < oldest_age ? age : oldest_age;
		if (width * best_age < best_width * age) {
			best = i;
			best_width = width;
			best_age = age;
		}
	}
	return best;
}

/*
 * Returns the slot that the merge has freed. The older epoch takes in the figures first and the
 * time second, so the history is true at every instruction on the way.
 */
static unsigned merge_epochs(struct history *history, const struct ledger *ledger, int64_t now_ns)
{
	struct epoch *epochs = history->timeline->epochs;
	unsigned place = choose_merge(history, now_ns);
	unsigned older = history->slots[place], newer = history->slots[place + 1];
	struct series_record *series;

	view_each(&ledger->view, RECORD_SERIES, series) {
		struct extremes *into = &series->epochs[older], *from = &series->epochs[newer];
		int64_t low = counter_load(&from->low_bytes),
			high = counter_load(&from->high_bytes);

		if (low < counter_load(&into->low_bytes))
			atomic_store_explicit(&into->low_bytes, low, memory_order_relaxed);
		if (high > counter_load(&into->high_bytes))
			atomic_store_explicit(&into->high_bytes, high, memory_order_relaxed);
	}
	epochs[older].end_ns = epochs[newer].end_ns;
	epochs[newer].end_ns = 0;
	for (history->epoch_count--; ++place < history->epoch_count;)
		history->slots[place] = history->slots[place + 1];
	return newer;
}

static void close_epoch(struct history *history, struct ledger *ledger, int64_t end_ns)
{
	struct ledger_header *header = ledger->view.header;
	unsigned slot = history->epoch_count < HISTORY_EPOCHS ?
				history->epoch_count :
				merge_epochs(history, ledger, end_ns);
	struct series_record *series;

	view_each(&ledger->view, RECORD_SERIES, series) {
		struct record *subject = subject_of(ledger, series);

		if (!subject)
			continue;
		struct level_range range = gauge_read(&ledger->view, subject, GAUGE_RESTART);

		set_extremes(&series->epochs[slot], range);
		if (range.high_bytes > series->peak_bytes)
			series->peak_bytes = range.high_bytes;
	}
	history->timeline->epochs[slot].start_ns = header->open_epoch_ns;
	history->timeline->epochs[slot].end_ns = end_ns;
	history->slots[history->epoch_count++] = (uint8_t)slot;
	header->open_epoch_ns = end_ns;
}

static void list_new_rows(struct history *history, const struct ledger *ledger)
{
	ref newest = ledger->view.header->newest[RECORD_ROW];

	for (ref at = newest; at != history->newest_row_seen;) {
		struct row *row = ledger_at(ledger, at);

		if (gauge_row_has_history(row)) {
			row->gauge.next_row = history->rows;
			history->rows = at;
		}
		at = row->record.older;
	}
	history->newest_row_seen = newest;
}

static void offer_rows(struct history *history, struct ledger *ledger)
{
	list_new_rows(history, ledger);
	for (ref at = history->rows; at;) {
		struct row *row = ledger_at(ledger, at);
		int64_t high_bytes = row->gauge.high_bytes;
		bool is_resident = row->record.key[ROW_SCOPE] == SCOPE_RESIDENT;

		if (!row->gauge.series &&
		    (row == ledger->global_row || (is_resident && high_bytes)))
			join(history, ledger, at, INT64_MAX, -is_resident);
		else if (!row->gauge.series && high_bytes >= SERIES_FROM_BYTES)
			join(history, ledger, at,
			     is_of_whole_process(&row->record) ? INT64_MAX : high_bytes,
			     SERIES_FROM_BYTES);
		if (!row->gauge.series)
			gauge_read(&ledger->view, &row->record, GAUGE_RESTART);
		at = row->gauge.next_row;
	}
}

static void advance(struct history *history, struct ledger *ledger, int64_t active_ns,
		    int64_t now_ns)
{
	int64_t end_ns = ledger->view.header->open_epoch_ns + EPOCH_NS;

	if (now_ns < end_ns)
		return;
	if (!begin_change(history, ledger)) {
		ledger->view.header->open_epoch_ns = now_ns;
		return;
	}
	history->refused_bytes = 0;
	offer_rows(history, ledger);
	/* If no level has moved since the epoch's end, a long pause is an epoch of its own. */
	if (now_ns - end_ns >= EPOCH_NS && active_ns < end_ns)
		close_epoch(history, ledger, end_ns);
	close_epoch(history, ledger, now_ns);
	ledger_note_wall_clock(ledger->view.header);
	end_change(history);
}

void history_note_activity(struct history *history, struct ledger *ledger, int64_t now_ns)
{
	struct ledger_header *header = ledger->view.header;
	int64_t active_ns = counter_load(&header->last_active_ns);

	if (likely(now_ns <= active_ns))
		return;
	atomic_store_explicit(&header->last_active_ns, now_ns, memory_order_relaxed);
	if (now_ns - counter_load(&header->open_epoch_ns) < EPOCH_NS || !lock_try(&history->lock))
		return;
	advance(history, ledger, active_ns, now_ns);
	lock_release(&history->lock);
}
