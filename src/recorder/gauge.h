/* A gauge keeps the low and high of a row or stack during the history's current epoch. */
#pragma once

#include "ledger/view.h"

/* A series begins when its subject first holds this much. */
enum { SERIES_FROM_BYTES = 16 << 10 };

/* An epoch stays open for this long. */
#define EPOCH_NS INT64_C(100000000)

struct level_range {
	int64_t low_bytes, high_bytes;
};

/* The rows that have history: those of the process, of each pool and of each event. */
static inline bool gauge_row_has_history(const struct row *row)
{
	uint32_t scope = row->record.key[ROW_SCOPE];

	return scope == SCOPE_GLOBAL || scope == SCOPE_RESIDENT || scope == SCOPE_MAPPED ||
	       scope == SCOPE_OBJECTS || (scope == SCOPE_POOL && !row->record.key[ROW_EVENT]);
}

/* The subject is a row or a stack. */
static inline struct gauge *gauge_of(struct record *subject)
{
	return subject->kind == RECORD_ROW ? &((struct row *)subject)->gauge :
					     &((struct stack *)subject)->gauge;
}

enum gauge_reading {
	GAUGE_NOW,	/* A row's level lies somewhere within its reservation. A stack's is its
			   estimate. */
	GAUGE_EXTREMES, /* of the open epoch, up to now */
	GAUGE_RESTART,	/* the same, and the gauge starts anew */
};

struct level_range gauge_read(const struct ledger_view *view, struct record *subject,
			      enum gauge_reading reading);
