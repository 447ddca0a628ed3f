#include "cli/top/poller.h"

#include <math.h>

#include "base/compiler.h"
#include "base/os.h"

static struct reading *spare_reading(struct poller *poller)
{
	struct reading *reading = poller->readings;

	while (reading == poller->latest || reading == poller->previous ||
	       reading == poller->baseline)
		reading++;
	snapshot_release(&reading->snapshot);
	return reading;
}

void poller_advance(struct poller *poller)
{
	if (poller->state != POLLER_RUNNING)
		return;
	struct reading *reading = spare_reading(poller);
	/* Asked first, so that the last reading is taken after the process's last write. */
	bool alive = target_is_alive(poller->target);

	reading->clock_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (!target_read(poller->target, &reading->snapshot)) {
		poller->state = POLLER_UNREADABLE;
		poller->previous = NULL;
		return;
	}
	poller->state = alive ? POLLER_RUNNING : POLLER_ENDED;
	poller->previous = alive ? poller->latest : NULL;
	poller->latest = reading;
	poller->history[poller->point_count++ % POLLER_HISTORY] = (struct history_point){
		reading->clock_ns,
		snapshot_global(&reading->snapshot)->current_bytes,
	};
}

bool poller_start(struct poller *poller, struct target *target)
{
	*poller = (struct poller){ .target = target, .state = POLLER_RUNNING };
	poller_advance(poller);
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
