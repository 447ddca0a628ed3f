/*
 * Writes the history: the low and high bytes of each series in each epoch. Nothing runs on a timer.
 * The first slow path after an epoch's end closes it, before that call changes anything. When the
 * timeline is full, two epochs merge, so the history spans any life in the same space.
 *
 * One thread writes at a time. Another that finds it busy goes on, and the epoch just lasts longer.
 */
#pragma once

#include "base/lock.h"
#include "ledger/records.h"
#include "recorder/gauge.h"

/* All zero at first. */
struct history {
	/* A stack that holds no more than this need not ask for a series. */
	_Atomic int64_t refused_bytes;
	struct row *_Atomic objects_row;
	struct lock lock;	   /* it guards the rest, and is only ever tried */
	struct timeline *timeline; /* NULL until an epoch has closed, or a stack has joined */
	ref rows;		   /* those that have history, linked through their gauges */
	ref newest_row_seen;
	unsigned series_count;
	bool has_refused; /* from then on, the past of a new series is not known */
	/* The slots of the timeline that are in use, in the order of time. */
	_Atomic unsigned epoch_count;
	uint8_t slots[HISTORY_EPOCHS];
};

/* Notes the time of a call that is about to change a level, and closes the open epoch if it is
 * over. */
void history_note_activity(struct history *history, struct ledger *ledger, int64_t now_ns);

/* The row of SCOPE_MAPPED or SCOPE_OBJECTS, which is kept in `known`. NULL if there is no room. */
struct row *history_row_of_sum(struct ledger *ledger, uint32_t scope, struct row *_Atomic *known);

/* Adds to the sum of the objects, since only the largest of their stacks have a series. */
void history_add_objects(struct history *history, struct ledger *ledger, int64_t bytes);

/* Gives a stack a series, if there is room or it holds far more than the weakest. Pin the stack. */
void history_offer_stack(struct history *history, struct ledger *ledger, ref stack,
			 int64_t new_level_bytes);
