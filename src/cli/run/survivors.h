/* The processes of a run that are still running when the started program has ended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/writer.h"

struct survivors {
	int64_t *pids;
	size_t count;
};

/* Does nothing if the pid is there already. */
void survivors_add(struct survivors *survivors, int64_t pid);
bool survivors_have(const struct survivors *survivors, int64_t pid);

/* Adds the children of this process, with the orphans that it has adopted. */
void survivors_add_children(struct survivors *survivors);

/*
 * Adds the processes that began since that time and name this inbox in their environment. This
 * finds a daemon that has no ledger yet. If there are any, it waits until their forks have settled.
 */
void survivors_add_by_inbox(struct survivors *survivors, const char *inbox, int64_t since_boot_ns);

/*
 * Writes "nginx [4121]" or "nginx [4121] and 4 more processes", and returns that pid. It is the
 * first whose parent is not among them. There must be at least one.
 */
int64_t survivors_describe(const struct survivors *survivors, struct writer *out);

void survivors_release(struct survivors *survivors);
