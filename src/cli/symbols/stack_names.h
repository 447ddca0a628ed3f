/*
 * Finds the names of a snapshot's frames, in the files of its modules and in perf maps. It prints
 * nothing: a file that cannot be found adds to the snapshot's warnings. Modules stay open between
 * snapshots, so only the first is slow.
 */
#pragma once

#include "cli/symbols/binary.h"
#include "report/snapshot.h"

struct target;

struct name_request {
	/* What the snapshot was read from, or NULL. A running process shows where its files are. */
	const struct target *target;
	int64_t running_pid; /* these two serve in place of a target, or are 0 */
	uid_t owner;
	bool full_names; /* with template arguments and parameters */
	struct binary_search search;
};

/*
 * From now on, the snapshot's frames are named when they are first used. That may add warnings, so
 * rank the stacks before you print those. The target may be closed afterwards.
 */
void stacks_name_lazily(struct snapshot *snapshot, const struct name_request *request);

/* The same; and at once charges every stack, and gives its name to its rows of history and trends.
 */
void stacks_name(struct snapshot *snapshot, const struct name_request *request);

/* The same; and at once names every frame, as before writing JSON. */
void stacks_name_all(struct snapshot *snapshot, const struct name_request *request);
