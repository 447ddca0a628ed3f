/*
 * Writes the history: the low and high bytes of each series in each epoch. Nothing runs on a timer.
 * The first slow path after an epoch's end closes it, before that call changes anything. When the
 * timeline is full, two epochs merge, so the history spans any life in the same space.
 *
 * Unless a function says otherwise, the caller holds the recorder lock.
 */
#pragma once

#include "ledger/records.h"
#include "recorder/gauge.h"

/* All zero at first. */
struct history {
	struct timeline *timeline; /* NULL until an epoch has closed, or a stack has joined */
	ref rows;		   /* those that have history, linked through their gauges */
	ref newest_row_seen;
	unsigned series_count;
	bool has_refused;	       /* from then on, the past of a new series is not known */
	struct series_record *weakest; /* the next to be replaced, if that is known */

	/* The slots of the timeline that are in use, in the order of time. */
	_Atomic unsigned epoch_count;
	uint8_t slots[HISTORY_EPOCHS];
};

/* Notes the time of a heap call, and returns whether an epoch has ended. This needs no lock. */
static inline bool history_note_activity(struct ledger *ledger, int64_t now_ns)
{
	struct ledger_header *header = ledger->view.header;

	if (now_ns > counter_load(&header->last_active_ns))
		atomic_store_explicit(&header->last_active_ns, now_ns, memory_order_relaxed);
	return now_ns - counter_load(&header->open_epoch_ns) >= EPOCH_NS;
}

/* Closes the open epoch, if it has ended. */
void history_advance(struct history *history, struct ledger *ledger, int64_t now_ns);

/* Gives a stack a series, if there is room or it holds far more than the weakest. */
void history_offer_stack(struct history *history, struct ledger *ledger, ref stack,
			 int64_t new_level_bytes);

/* For a stack that is being dropped. */
void history_forget(struct history *history, struct ledger *ledger, struct gauge *gauge);
