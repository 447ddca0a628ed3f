/* What tree_read gives. */
#pragma once

#include "report/snapshot.h"

struct tree_member {
	struct process_row *row;   /* its row in the merged snapshot */
	struct snapshot *snapshot; /* with its own history and trends; NULL if it has no ledger */
	const char *path;	   /* of its ledger, for target_open; or NULL */
	const struct tree_member *parent; /* its nearest ancestor among the members, or NULL */

	/* The member whose blocks it inherited, or NULL. */
	const struct tree_member *forked_from;
	/* Members that may hold the same blocks have the same number, which is below the count. */
	size_t family;
	int64_t origin; /* as member_join_family was told, if it has no forked_from; or 0 */
	int64_t end_ns; /* when a recorder saw it end, which its ledger cannot tell; or 0 */
};

struct tree {
	unsigned omitted; /* snapshot_omission bits */
	bool insists;	  /* read PSS even where that may stall a process for some milliseconds */

	/* The process at the top. It may be gone without a ledger, and is then no member. */
	struct tree_root {
		int64_t own_pid;
		int64_t ticks;	  /* its start time as in /proc/PID/stat, or negative */
		int64_t start_ns; /* of its ledger, or 0 */
	} root;

	struct tree_member *members; /* each before its descendants */
	size_t count;

	/*
	 * It can be shown and named like any snapshot, and has rows in TABLE_PROCESSES.
	 *
	 * - Current figures are sums over the members with in_total: those that run; if none does,
	 *   the last that were killed; if none was, the last to exit.
	 * - inherited_bytes is only what no such member counts as its own, and counts it once. So
	 *   the tree holds current_bytes + inherited_bytes, just as a single process does.
	 * - A high mark is the largest of any one member, or the current sum if that is more. The
	 *   tree's true peak may be higher, so a view must say "at least".
	 * - resident_bytes is the sum of PSS, or null if a part of that is not known.
	 * - A stack's id is a hash of its frames, so it is the same at each reading.
	 * - A series is growing if it grows in any member, at the sum of their rates.
	 * - History, threads, resident parts and the allocator's figures are only in the members.
	 */
	struct snapshot merged;
};
