#include "cli/top/poller.h"

#include <math.h>

#include "base/compiler.h"
#include "base/os.h"
#include "cli/common/proc.h"

/* Trends change slowly, and the history behind them takes longer to read than the rest. */
#define TREND_INTERVAL_NS (5 * NS_PER_SECOND)

static struct reading *spare_reading(struct poller *poller)
{
	struct reading *reading = poller->readings;

	while (reading == poller->latest || reading == poller->previous ||
	       reading == poller->baseline || reading == poller->with_trends)
		reading++;
	snapshot_release(&reading->snapshot);
	return reading;
}

static bool has_fresh_trends(const struct poller *poller, unsigned unneeded)
{
	const struct reading *reading = poller->with_trends;

	return reading && !(reading->omitted & ~(unneeded | OMIT_RESIDENT)) &&
	       os_clock_ns(CLOCK_MONOTONIC) - reading->clock_ns < TREND_INTERVAL_NS;
}

bool poller_lacks(const struct poller *poller, unsigned unneeded)
{
	return poller->state == POLLER_RUNNING &&
	       poller->latest->omitted & (OMIT_STACKS | OMIT_RESIDENT) & ~unneeded;
}

static bool read_process(const struct poller *poller, struct reading *reading, bool alive)
{
	struct snapshot *snapshot = &reading->snapshot;
	struct resident_details details;

	reading->details = (struct resident_details){ 0 };
	if (!target_read(poller->target, snapshot))
		return false;
	struct summary_row *total = snapshot->tables[TABLE_GLOBAL].rows;

	if (!(reading->omitted & OMIT_RESIDENT) &&
	    resident_read_details(poller->target, snapshot, &details)) {
		reading->details = details;
	} else if (alive && poller->is_in_sight) {
		total->resident_bytes = proc_resident_bytes(target_pid(poller->target));
		total->resident_time = snapshot->time;
	}
	return true;
}

void poller_advance(struct poller *poller, unsigned unneeded)
{
	if (poller->state != POLLER_RUNNING)
		return;
	struct reading *reading = spare_reading(poller);
	/* Asked first, so that the last reading is taken after the process's last write. */
	bool alive = target_is_alive(poller->target);

	if (has_fresh_trends(poller, unneeded))
		unneeded |= OMIT_HISTORY;
	/* The last reading has to serve every view. */
	reading->omitted = alive ? unneeded : 0;
	reading->snapshot.omitted = reading->omitted & ~OMIT_RESIDENT;
	reading->clock_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (!read_process(poller, reading, alive)) {
		poller->state = POLLER_UNREADABLE;
		poller->previous = NULL;
		return;
	}
	poller->state = alive ? POLLER_RUNNING : POLLER_ENDED;
	poller->previous = alive ? poller->latest : NULL;
	poller->latest = reading;
	if (!(reading->omitted & OMIT_HISTORY))
		poller->with_trends = reading;
	poller->history[poller->point_count++ % POLLER_HISTORY] = (struct history_point){
		reading->clock_ns,
		snapshot_global(&reading->snapshot)->current_bytes,
	};
}

bool poller_start(struct poller *poller, struct target *target)
{
	*poller = (struct poller){ .target = target, .state = POLLER_RUNNING };
	poller->is_in_sight = target_is_alive(target) && target_pid_is_visible(target);
	poller_advance(poller, OMIT_RESIDENT);
	poller->baseline = poller->latest;
	return poller->latest != NULL;
}

const struct history_point *poller_point(const struct poller *poller, size_t age)
{
	return &poller->history[(poller->point_count - 1 - age) % POLLER_HISTORY];
}

int64_t poller_rate(const struct poller *poller, int64_t change)
{
	if (!poller->previous)
		return FIGURE_NULL;
	double rate = round((double)change * NS_PER_SECOND /
			    (double)(poller->latest->clock_ns - poller->previous->clock_ns));

	return fabs(rate) < 0x1p63 ? (int64_t)rate : FIGURE_NULL;
}

void poller_stop(struct poller *poller)
{
	for (size_t i = 0; i < ARRAY_LENGTH(poller->readings); i++)
		snapshot_release(&poller->readings[i].snapshot);
}
