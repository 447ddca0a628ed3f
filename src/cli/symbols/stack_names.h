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

	/* These are about to go. */
	const int64_t *stack_ids;
	size_t stack_id_count, largest, largest_mappings;
	bool series, frames, skip_runtime;
};

/*
 * From now on, the snapshot's frames are named when they are first used. That may add warnings, so
 * rank the stacks before you print those. The target may be closed afterwards.
 */
void stacks_name_lazily(struct snapshot *snapshot, const struct name_request *request);

/* The same; and at once charges every stack, and gives its name to its rows of history and trends.
 */
void stacks_name(struct snapshot *snapshot, const struct name_request *request);

/* The same; and with `all`, as before writing JSON, at once names every frame. */
void stacks_name_for_summary(struct snapshot *snapshot, struct name_request request, bool all);

/* Spells TABLE_STACK_FRAMES out, which only SQL needs: it is otherwise empty. */
void stacks_fill_frame_rows(struct snapshot *snapshot);
