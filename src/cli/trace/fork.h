/* A forked copy of a process, which is kept only while there is memory to spare for it. */
#pragma once

#include "cli/trace/remote.h"
#include "cli/trace/tracee.h"

struct fork_watch;

/* Does all that needs no pause, and starts the thread that watches the free memory. */
struct fork_watch *fork_prepare(const struct remote *remote);

/*
 * With all of its threads stopped, makes the process fork. Returns the copy's pid, or 0 if it
 * cannot, or -1 if the process is no longer stopped as it was.
 */
pid_t fork_make(struct fork_watch *watch, const struct remote *remote, struct refusal *why);

/* Ends the copy and frees `watch`. Returns false if the copy had ended before. */
bool fork_end(struct fork_watch *watch, struct refusal *why);

/* How many more bytes the command can use without a risk of an OOM kill. */
int64_t fork_own_room(void);
