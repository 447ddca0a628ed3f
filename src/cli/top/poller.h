/* A target over time: the readings that rates are made from, and the history of its live bytes. */
#pragma once

#include "cli/target/target.h"

enum { WATCH_HISTORY = 512 };

struct reading {
	struct snapshot snapshot;
	int64_t clock_ns; /* monotonic */
};

struct history_point {
	int64_t clock_ns;
	int64_t live_bytes;
};

enum watch_state { WATCH_RUNNING, WATCH_ENDED, WATCH_UNREADABLE };

/* The three pointers may be equal. Each points into `readings`, so a watch is never copied. */
struct watch {
	struct target *target;
	enum watch_state state;
	const struct reading *latest;
	const struct reading *previous; /* NULL when there is no rate to tell */
	const struct reading *baseline; /* what the change is measured from */
	struct reading readings[4];	/* those three, and one to read into */
	struct history_point history[WATCH_HISTORY];
	size_t point_count; /* ever taken; the history keeps the last ones */
};

/* Takes the first reading. Stop the watch either way. */
bool watch_start(struct watch *watch, struct target *target);

/*
 * Takes another reading while the process runs. A failure keeps the last one, and ends the watch.
 */
void watch_advance(struct watch *watch);

/* 0 is the latest. */
const struct history_point *watch_point(const struct watch *watch, size_t age);

/* A change since the previous reading as a rate for each second, or FIGURE_NULL. */
int64_t watch_rate(const struct watch *watch, int64_t change);

void watch_stop(struct watch *watch);
