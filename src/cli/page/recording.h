/*
 * Watches a process or a tree, and writes its page. The ledger has the history, so this keeps only
 * what is gone once a process ends. A function that returns false has told the user why.
 */
#pragma once

#include "cli/page/descendants.h"
#include "cli/page/heap_profiles.h"
#include "cli/page/left_out.h"

/* Set the first members of a zeroed one. It owns the target and the descendants. */
struct recording {
	const char *path;
	struct target *target;		 /* what is watched: a process, */
	struct descendants *descendants; /* or else a tree */
	bool asks, insists;		 /* for the allocator's figures */
	bool has_wait_status;		 /* which only its parent knows */
	int wait_status;

	int64_t began_ns, next_request_ns, next_split_ns, next_save_ns;
	json_t *last_split, *highest_split; /* memory_resident, as read from outside */
	int64_t highest_split_bytes;
	struct left_out left_out;
	struct heap_profiles profiles;
};

/*
 * Takes a reading, and returns the milliseconds until the next, or -1 if the ledger is unreadable.
 * At growing intervals of up to a minute it saves the page, because the OOM killer may take this
 * command along with the program.
 */
int recording_step(struct recording *recording);

/* Reads what is watched, as `tree->merged` if that is one process. Release the tree either way. */
bool recording_read(struct recording *recording, struct tree *tree);

/* Writes the final page of such a reading. It finds names, so it may take seconds. */
bool recording_write(struct recording *recording, struct tree *tree);

void recording_release(struct recording *recording);
