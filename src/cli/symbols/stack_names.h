/*
 * Puts names to the call stacks of a snapshot. It prints nothing: a module whose build cannot be
 * found adds to the snapshot's warnings. Modules stay open between calls, so only the first call is
 * slow. Only one thread at a time may call it.
 */
#pragma once

#include "cli/symbols/binary.h"
#include "report/snapshot.h"

struct target;

/* Zeroed, it asks for the function, file and line of every stack, the mappings' too. */
struct name_request {
	/* What the snapshot was read from, or NULL. A running process shows where its files are. */
	const struct target *target;

	/* If any of these is set, only those stacks are named. */
	const int64_t *stack_ids;
	size_t stack_id_count;
	size_t largest;		 /* so many of those that hold the most */
	size_t largest_mappings; /* so many by mapped bytes, and so many by resident bytes */
	bool series;		 /* and with them each stack that has a series in the history */

	/*
	 * Also fill TABLE_STACK_FRAMES for the stacks that are named, in the order of stack and
	 * depth. Rows that other stacks have are kept. Before writing JSON, name all stacks.
	 */
	bool frames;
	/* Frames in libc and the like stay without names, which saves reading their debug files. */
	bool skip_runtime;
	bool full_names; /* with template arguments and parameters */
	struct binary_search search;
};

/*
 * A stack's function is "module+0xOFFSET" where no symbol is known, and "(other)" for id 0. In a
 * frame row, an unknown function is NULL. The rows of history and trends get their stack's name.
 */
void stacks_name(struct snapshot *snapshot, const struct name_request *request);

/* Names the stacks that the text summary shows, or for JSON and --all every stack, with frames. */
void stacks_name_for_summary(struct snapshot *snapshot, struct name_request request, bool all);
