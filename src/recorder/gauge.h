/* A gauge keeps the low and high of a row or stack during the history's current epoch. */
#pragma once

#include "ledger/recorder_format.h"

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

	return scope == SCOPE_GLOBAL || (scope == SCOPE_POOL && !row->record.key[ROW_EVENT]);
}

/* The subject is a row or a stack. */
static inline struct gauge *gauge_of(struct record *subject)
{
	return subject->kind == RECORD_ROW ? &((struct row *)subject)->gauge :
					     &((struct stack *)subject)->gauge;
}

/* A row's level lies somewhere within its reservation. A stack's is its estimate. */
static inline struct level_range gauge_level_now(const struct record *subject)
{
	const struct row *row = (const struct row *)subject;
	bool is_row = subject->kind == RECORD_ROW;
	int64_t high = is_row ? row->reserved.of[BYTES] :
				((const struct stack *)subject)->current.of[BYTES];
	int64_t low = is_row ? high - row->slack.of[BYTES] : high;

	return (struct level_range){ low > 0 ? low : 0, high > 0 ? high : 0 };
}

/* The extremes of the open epoch, up to now. */
static inline struct level_range gauge_extremes(struct record *subject)
{
	struct level_range range = gauge_level_now(subject);
	int64_t low = gauge_of(subject)->low_bytes, high = gauge_of(subject)->high_bytes;

	if (low < range.low_bytes)
		range.low_bytes = low > 0 ? low : 0;
	if (high > range.high_bytes)
		range.high_bytes = high;
	return range;
}
