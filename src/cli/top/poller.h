/* A target over time: the readings that rates are made from, and the history of its live bytes. */
#pragma once

#include "cli/resident/resident.h"
#include "cli/tree/members.h"

enum { POLLER_HISTORY = 512 };

/* Beside the snapshot_omission bits: whose the resident pages are. */
enum { OMIT_RESIDENT = 1 << 16 };

struct reading {
	struct tree tree;      /* one process is its merged snapshot, and it has no members */
	int64_t clock_ns;      /* monotonic */
	unsigned omitted;      /* snapshot_omission bits, and OMIT_RESIDENT */
	const char *headlines; /* of the verdict, as in the summary; NULL without the history */
	bool has_lost_process; /* one has left the tree since the reading before, with its sums */
};

struct history_point {
	int64_t clock_ns;
	int64_t live_bytes;
};

/* A tree is gone once it has no ledger left. Its last reading is then from before the end. */
enum poller_state { POLLER_RUNNING, POLLER_ENDED, POLLER_GONE, POLLER_UNREADABLE };

/* The four pointers may be equal. Each points into `readings`, so a poller is never copied. */
struct poller {
	struct target *target; /* of a tree: a running process, for finding names; or NULL */
	bool is_tree, is_dump, is_pid_visible;
	bool insists; /* on the PSS of a tree's processes */
	enum poller_state state;
	struct reading *latest;
	const struct reading *previous;	   /* NULL when there is no rate to tell */
	const struct reading *baseline;	   /* what the change is measured from */
	const struct reading *with_trends; /* the latest one that has the history */
	struct reading readings[5];	   /* those four, and one to read into */
	struct history_point history[POLLER_HISTORY];
	size_t point_count; /* ever taken; the history keeps the last ones */
};

/* Takes the first reading, which omits nothing. Stop the poller either way. */
bool poller_start(struct poller *poller, struct target *target);

/* The same for a process with all its descendants. It tells the user why if it fails. */
bool poller_start_tree(struct poller *poller, const char *name, bool insists);

/*
 * Takes another reading while the process runs. It may leave out the parts in `unneeded`, which has
 * snapshot_omission bits. A failure keeps the last reading, and ends the polling.
 */
void poller_advance(struct poller *poller, unsigned unneeded);

/* Whether a view that needs all but these parts has to wait for another reading. */
bool poller_lacks(const struct poller *poller, unsigned unneeded);

/* 0 is the latest. */
const struct history_point *poller_point(const struct poller *poller, size_t age);

/* A change since the previous reading as a rate for each second, or FIGURE_NULL. */
int64_t poller_rate(const struct poller *poller, int64_t change);

void poller_stop(struct poller *poller);
