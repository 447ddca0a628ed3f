/*
 * The figures of a process or a tree over time, and the report page that is made from them. Its
 * size is bounded however long it runs. A function that returns false has told the user why.
 */
#pragma once

#include "report/snapshot.h"

struct descendants;
struct recording;
struct target;
struct tree;

/* Whether a page could be written there. Changes nothing: call it before the recording starts. */
bool recording_check_path(const char *path);

struct recording *recording_new(void);
void recording_free(struct recording *recording);

/* Adds a snapshot's figures, but not its stacks or history. Copies what it needs. */
void recording_add(struct recording *recording, const struct snapshot *snapshot);

/*
 * The same with the stacks and the history, which replace any earlier ones. It finds names, so it
 * may take seconds, and may add warnings to the snapshot. `target` is its source, or NULL.
 */
void recording_add_whole(struct recording *recording, struct snapshot *snapshot,
			 struct target *target);

/*
 * Reads a running process's ledger and adds its figures. Now and then it also asks for the
 * allocator's figures, without waiting. At growing intervals of up to a minute it saves the page at
 * `path`, because the OOM killer may take this command along with the program.
 */
bool recording_sample(struct recording *recording, struct target *target, const char *path);

/* The two above, for a process with its descendants. The target shows where their files are. */
void recording_add_tree(struct recording *recording, struct tree *tree,
			const struct target *target);
void recording_sample_tree(struct recording *recording, struct descendants *descendants,
			   const char *path);

/* Tells of a process that has ended unrecorded. The page warns if that held more than it shows. */
void recording_note_left_out(struct recording *recording, const char *command, int64_t pid,
			     int64_t peak_bytes);

/* How to ask for the allocator's figures (see ledger/request.h), or 0 never to ask. */
void recording_set_requests(struct recording *recording, unsigned requests);

/* Asks now, without waiting. Returns false, without a word, if there is nothing to wait for. */
bool recording_ask(const struct recording *recording, struct target *target);

/* How long to wait for the next sample: short at first, so that a brief program gets a curve. */
int recording_interval_ms(const struct recording *recording);

/*
 * These say how the process ended, and come before its last snapshot. Only its parent knows the
 * wait status. Others who watched can at most tell an exec from a death.
 */
void recording_set_wait_status(struct recording *recording, int wait_status);
void recording_set_called_exec(struct recording *recording, bool called_exec);

/* Replaces the file whole or not at all. */
bool recording_write_page(struct recording *recording, const char *path);
