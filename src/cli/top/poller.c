#include "cli/top/poller.h"

#include <math.h>

#include "base/compiler.h"
#include "base/os.h"

static struct reading *spare_reading(struct watch *watch)
{
	struct reading *reading = watch->readings;

	while (reading == watch->latest || reading == watch->previous || reading == watch->baseline)
		reading++;
	snapshot_release(&reading->snapshot);
	return reading;
}

void watch_advance(struct watch *watch)
{
	if (watch->state != WATCH_RUNNING)
		return;
	struct reading *reading = spare_reading(watch);
	/* Asked first, so that the last reading is taken after the process's last write. */
	bool alive = target_is_alive(watch->target);

	reading->clock_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (!target_read(watch->target, &reading->snapshot)) {
		watch->state = WATCH_UNREADABLE;
		watch->previous = NULL;
		return;
	}
	watch->state = alive ? WATCH_RUNNING : WATCH_ENDED;
	watch->previous = alive ? watch->latest : NULL;
	watch->latest = reading;
	watch->history[watch->point_count++ % WATCH_HISTORY] = (struct history_point){
		reading->clock_ns,
		snapshot_global(&reading->snapshot)->current_bytes,
	};
}

bool watch_start(struct watch *watch, struct target *target)
{
	*watch = (struct watch){ .target = target, .state = WATCH_RUNNING };
	watch_advance(watch);
	watch->baseline = watch->latest;
	return watch->latest != NULL;
}

const struct history_point *watch_point(const struct watch *watch, size_t age)
{
	return &watch->history[(watch->point_count - 1 - age) % WATCH_HISTORY];
}

int64_t watch_rate(const struct watch *watch, int64_t change)
{
	if (!watch->previous)
		return FIGURE_NULL;
	double rate = round((double)change * NS_PER_SECOND /
			    (double)(watch->latest->clock_ns - watch->previous->clock_ns));

	return fabs(rate) < 0x1p63 ? (int64_t)rate : FIGURE_NULL;
}

void watch_stop(struct watch *watch)
{
	for (size_t i = 0; i < ARRAY_LENGTH(watch->readings); i++)
		snapshot_release(&watch->readings[i].snapshot);
}
