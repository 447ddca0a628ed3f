/* jemalloc's heap profiles. Unless noted, these call the allocator, under profile_lock. */
#pragma once

#include "preload/state/process.h"

/* Writes the last known profiling state to the ledger. Does not call the allocator. */
void profile_publish_state(struct process *process);

/* Reads the profiling state at startup, and warns if profiles are wanted but unavailable. */
void profile_init(struct process *process);

/* Whether jemalloc was started with profiling. Does not call the allocator. */
bool profile_is_possible(void);

/* Asks jemalloc each time, since the program can switch profiling too. */
bool profile_is_on(struct process *process);

/* Whether the thread is so far into its exit that jemalloc would write no profile for it. */
bool profile_thread_is_exiting(void);

/* On failure, each writes the cause and the fix to `message`, and warns of it in summaries. */
bool profile_switch(struct process *process, bool on, struct writer *message);

/* On success, writes the path. */
bool profile_flush(struct process *process, struct writer *message);

/* For an exit at which the allocator cannot be asked. */
void profile_note_skipped(struct process *process);
