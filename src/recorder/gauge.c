#include "recorder/gauge.h"

static struct level_range level_of(const struct ledger_header *header, const struct record *subject)
{
	const struct row *row = (const struct row *)subject;
	int64_t high, slack = 0;

	if (subject->kind != RECORD_ROW) {
		high = stack_level((const struct stack *)subject)[BYTES];
	} else if (subject->key[ROW_SCOPE] == SCOPE_RESIDENT) {
		high = header->resident_bytes;
	} else if (subject->key[ROW_SCOPE] == SCOPE_MAPPED) {
		high = header->mapped_bytes;
	} else {
		high = row->reserved.of[BYTES];
		slack = row->slack.of[BYTES];
	}
	return (struct level_range){ high > slack ? high - slack : 0, high > 0 ? high : 0 };
}

/* A restart exchanges, so that what a thread reaches meanwhile counts in one epoch or the other. */
static struct level_range read_part(const struct ledger_header *header, struct record *part,
				    enum gauge_reading reading)
{
	struct level_range range = level_of(header, part);
	struct gauge *gauge = gauge_of(part);

	if (reading == GAUGE_NOW)
		return range;
	bool restarts = reading == GAUGE_RESTART;
	int64_t low =
		restarts ? atomic_exchange(&gauge->low_bytes, range.low_bytes) : gauge->low_bytes;
	int64_t high = restarts ? atomic_exchange(&gauge->high_bytes, range.high_bytes) :
				  gauge->high_bytes;

	if (low < range.low_bytes)
		range.low_bytes = low > 0 ? low : 0;
	if (high > range.high_bytes)
		range.high_bytes = high;
	return range;
}

struct level_range gauge_read(const struct ledger_view *view, struct record *subject,
			      enum gauge_reading reading)
{
	struct level_range sum = read_part(view->header, subject, reading);

	for (struct stack *lane = (struct stack *)subject;
	     subject->kind == RECORD_STACK && (lane = view_next_lane(view, lane));) {
		struct level_range range = read_part(view->header, &lane->record, reading);

		sum.low_bytes += range.low_bytes;
		sum.high_bytes += range.high_bytes;
	}
	return sum;
}
