/* What a process leaves at its exit: the blocks that are lost, and all that are its own. */
#pragma once

#include "base/inbox_format.h"
#include "cli/scan/suppressions.h"
#include "cli/trace/refusal.h"

/* The blocks of one stack. */
struct left_blocks {
	const struct call_stack *stack;
	int64_t count, bytes;
	bool is_indirect; /* each of them is lost only with another block */
};

/* A forked child answers only for the blocks that it allocated itself. */
struct left_over {
	int64_t bytes, suppressed_bytes;
	int64_t held_bytes;	  /* left out: for lost blocks by anybody, else by the runtimes */
	struct left_blocks *list; /* in the snapshot's arena */
	size_t count;
};

struct exit_scan {
	/* Set by the caller. */
	int64_t pid;
	struct scan_call call;
	const struct suppressions *suppressions;
	bool wants_live;
	/* If nothing is lost, and the peak and the RSS are at most this, the stacks are not read.
	 */
	int64_t harmless_bytes;
	/* Has the process call a function, and returns its result, or 0. */
	uint64_t (*run_function)(void *context, uint64_t function);
	void *context;

	struct left_over lost, live;
	bool had_suppressions;
};

/*
 * The process must be waiting in its exit. Fills a zeroed snapshot with its last figures; release
 * that either way. Nothing is named unless a suppression or `wants_live` needs it.
 */
bool scan_at_exit(struct exit_scan *scan, struct snapshot *snapshot, struct refusal *why);

/* For a process that was not scanned: what was live, leaving out what libc allocated for itself. */
struct left_over left_without_scan(struct snapshot *snapshot,
				   const struct suppressions *suppressions);
