#include "report/history_table.h"

#include "base/os.h"
#include "base/sort.h"
#include "recorder/gauge.h"
#include "report/notes.h"
#include "report/tables.h"

enum { LOOKS = 4 };

/* The closed epochs, the open one, and the pause since then. */
enum { MAX_EPOCHS = HISTORY_EPOCHS + 2, OPEN_EPOCH = -1, PAUSE = -2 };

/* Rows that are large enough for a series only since the last epoch closed are shown too. */
enum { MAX_SERIES = LIMIT_SERIES + 64 };

struct epoch_copy {
	int64_t start_ns, end_ns; /* since 1970 */
	int slot;		  /* or OPEN_EPOCH or PAUSE */
};

struct reading {
	struct names names;
	struct epoch_copy *copies;
	const void **epochs; /* in the order of time */
	size_t epoch_count;
	size_t series_left;
};

static bool is_earlier(const void *first, const void *second)
{
	return ((const struct epoch_copy *)first)->start_ns <
	       ((const struct epoch_copy *)second)->start_ns;
}

static const struct epoch_copy *last_epoch(const struct reading *reading)
{
	return reading->epoch_count ? reading->epochs[reading->epoch_count - 1] : NULL;
}

/* Appends an epoch from the end of the last one, unless that has already passed its end. */
static void append(struct reading *reading, struct epoch_copy *epoch)
{
	const struct epoch_copy *last = last_epoch(reading);

	if (last)
		epoch->start_ns = last->end_ns;
	if (epoch->start_ns <= 0 || epoch->end_ns <= epoch->start_ns)
		return;
	reading->epochs[reading->epoch_count++] = epoch;
}

/* The open epoch ends at the last activity, and a process that runs has been at rest since. */
static void append_open_epochs(struct reading *reading, int64_t offset_ns)
{
	const int64_t shortest_ns = NS_PER_SECOND / 1000;
	const struct ledger_header *header = reading->names.view->header;
	bool has_ended = header->state == LEDGER_EXITED ||
			 reading->names.snapshot->reason == REASON_DEAD ||
			 view_extension(reading->names.view)->detach_ns;
	struct epoch_copy *open = &reading->copies[HISTORY_EPOCHS], *pause = open + 1;
	int64_t start_ns = last_epoch(reading) ? last_epoch(reading)->end_ns :
						 header->open_epoch_ns + offset_ns;
	int64_t end_ns = header->last_active_ns + offset_ns;
	int64_t now_ns = has_ended ? 0 : os_clock_ns(CLOCK_REALTIME);

	if (end_ns < start_ns + shortest_ns)
		end_ns = start_ns + shortest_ns;
	if (now_ns > end_ns && now_ns < end_ns + EPOCH_NS)
		end_ns = now_ns;
	*open = (struct epoch_copy){ .start_ns = start_ns, .end_ns = end_ns, .slot = OPEN_EPOCH };
	*pause = (struct epoch_copy){ .end_ns = now_ns, .slot = PAUSE };
	append(reading, open);
	append(reading, pause);
}

static void read_timeline(struct reading *reading, const struct timeline *timeline)
{
	int64_t offset_ns = reading->names.view->header->clock_offset_ns;
	size_t count = 0;

	for (int slot = 0; timeline && slot < HISTORY_EPOCHS; slot++) {
		int64_t end_ns = timeline->epochs[slot].end_ns;

		reading->copies[slot] =
			(struct epoch_copy){ .start_ns =
						     timeline->epochs[slot].start_ns + offset_ns,
					     .end_ns = end_ns + offset_ns,
					     .slot = slot };
		reading->names.is_damaged |= end_ns && end_ns <= timeline->epochs[slot].start_ns;
		/* What came before a second attach belongs to the first. */
		if (end_ns && end_ns > view_extension(reading->names.view)->attach_ns)
			reading->epochs[count++] = &reading->copies[slot];
	}
	sort_pointers(reading->epochs, count, is_earlier);
	reading->epoch_count = 0;
	for (size_t i = 0; i < count; i++)
		append(reading, (struct epoch_copy *)reading->epochs[i]);
	append_open_epochs(reading, offset_ns);
}

/* A low that is negative means that the epoch is not known. */
static struct level_range range_in(const struct ledger_view *view, const struct epoch_copy *epoch,
				   struct record *subject, const struct series_record *series,
				   struct level_range past)
{
	if (epoch->slot < 0)
		return gauge_read(view, subject, epoch->slot == PAUSE ? GAUGE_NOW : GAUGE_EXTREMES);
	if (!series)
		return past;
	return (struct level_range){ series->epochs[epoch->slot].low_bytes,
				     series->epochs[epoch->slot].high_bytes };
}

/* `series` is NULL for a row that has none, and `past` then stands for every closed epoch. */
static void add_series(struct reading *reading, struct history_row model, struct record *subject,
		       const struct series_record *series, struct level_range past)
{
	struct table *table = &reading->names.snapshot->tables[TABLE_HISTORY];
	size_t first = table->count;

	if (!reading->series_left)
		return;
	reading->series_left--;
	for (size_t i = 0; i < reading->epoch_count; i++) {
		const struct epoch_copy *epoch = reading->epochs[i];
		struct level_range range =
			range_in(reading->names.view, epoch, subject, series, past);

		if (range.low_bytes < 0 || range.high_bytes < range.low_bytes) {
			reading->names.is_damaged |= range.low_bytes >= 0;
			table->count = first;
			continue;
		}
		model.start_ns = epoch->start_ns;
		model.end_ns = epoch->end_ns;
		model.low_bytes = range.low_bytes;
		model.high_bytes = range.high_bytes;
		((struct history_row *)table->rows)[table->count++] = model;
	}
}

static const struct series_record *series_of(const struct ledger_view *view, struct record *subject)
{
	return view_find(view, gauge_of(subject)->series, RECORD_SERIES);
}

static enum series_scope scope_of(const struct row *row)
{
	uint32_t scope = row->record.key[ROW_SCOPE];

	if (scope >= SCOPES)
		return scope == SCOPE_RESIDENT ? SERIES_RESIDENT :
		       scope == SCOPE_MAPPED   ? SERIES_MAPPED :
						 SERIES_OBJECTS;
	return row->record.key[ROW_SUBJECT] ? SERIES_POOL :
	       row->record.key[ROW_EVENT]   ? SERIES_EVENT :
					      SERIES_GLOBAL;
}

static void add_row_series(struct reading *reading, struct row *row, bool is_table_full)
{
	const struct series_record *series = series_of(reading->names.view, &row->record);
	ref name = row->record.key[ROW_SUBJECT] | row->record.key[ROW_EVENT];
	struct history_row model = { .scope = scope_of(row), .stack_id = FIGURE_NULL };
	bool has_known_past = model.scope != SERIES_GLOBAL && model.scope != SERIES_RESIDENT;

	reading->names.is_damaged |= row->gauge.series && !series;
	if (!series && model.scope != SERIES_GLOBAL &&
	    (row->gauge.high_bytes < SERIES_FROM_BYTES || is_table_full))
		return;
	if (name)
		model.name = names_of(&reading->names, name);
	add_series(reading, model, &row->record, series,
		   (struct level_range){ has_known_past ? 0 : -1, SERIES_FROM_BYTES });
}

/* Two walks, since the global series comes first and its row is among the oldest. */
static void add_rows(struct reading *reading, bool is_table_full)
{
	struct row *row;

	for (int wants_global = true; wants_global >= 0; wants_global--)
		view_each(reading->names.view, RECORD_ROW, row)
			if (gauge_row_has_history(row) &&
			    wants_global == (scope_of(row) == SERIES_GLOBAL))
				add_row_series(reading, row, is_table_full);
}

static void add_stacks(struct reading *reading)
{
	const struct ledger_view *view = reading->names.view;
	const struct series_record *series;

	view_each(view, RECORD_SERIES, series) {
		struct stack *stack =
			view_find(view, series->record.key[SERIES_SUBJECT], RECORD_STACK);

		if (!stack || stack->id <= 0 || stack->gauge.series != series->own_ref)
			continue;
		enum stack_kind kind = stack->record.key[STACK_KIND];
		struct history_row model = { .scope = kind == STACK_OF_HEAP   ? SERIES_STACK :
						      kind == STACK_OF_OBJECT ? SERIES_OBJECT :
										SERIES_MAPPING,
					     .stack_id = stack->id };

		add_series(reading, model, &stack->record, series, (struct level_range){ 0 });
	}
}

static bool has_whole_list(const struct ledger_view *view, enum record_kind kind)
{
	bool exists = view->header->newest[kind];
	const struct record *record = view_newest(view, kind);

	while (record && record->serial)
		record = view_older(view, record);
	return record || !exists;
}

void history_table_read(struct names names)
{
	struct snapshot *snapshot = names.snapshot;
	struct reading reading = {
		.names = names,
		.copies = arena_array(&snapshot->arena, MAX_EPOCHS, sizeof(struct epoch_copy)),
		.epochs = arena_array(&snapshot->arena, MAX_EPOCHS, sizeof(void *))
	};

	for (int look = 0; look < LOOKS && !snapshot->arena.failed; look++) {
		const struct timeline *timeline = view_newest(names.view, RECORD_TIMELINE);
		const struct series_record *newest = view_newest(names.view, RECORD_SERIES);
		uint32_t sequence = timeline ? timeline->sequence : 0;
		bool is_table_full = newest && newest->record.serial + 1 >= LIMIT_SERIES;

		reading.names.is_damaged = !has_whole_list(names.view, RECORD_TIMELINE) ||
					   !has_whole_list(names.view, RECORD_SERIES);
		read_timeline(&reading, timeline);
		reading.series_left =
			is_table_full ? MAX_SERIES :
					MAX_SERIES - LIMIT_SERIES +
						(newest ? newest->record.serial % LIMIT_SERIES : 0);
		table_reserve(snapshot, TABLE_HISTORY, reading.series_left * reading.epoch_count);
		if (snapshot->arena.failed)
			return;
		add_rows(&reading, is_table_full);
		if (!(snapshot->omitted & OMIT_STACKS))
			add_stacks(&reading);
		acquire_fence();
		if (timeline && (timeline->sequence != sequence || sequence % 2))
			continue;
		if (reading.names.is_damaged)
			notes_add_warning(snapshot,
					  "the history is damaged, so some of it is missing");
		return;
	}
}
