/* Leaves in the ledger what `heapledger explain` needs to tell an OOM kill from another death. */
#pragma once

#include "preload/state/process.h"

/*
 * Sets the variables cgroup_*. It reads a few files with openat, read, newfstatat and close, so
 * call it rarely, and on the side stack.
 */
void cgroup_note(struct process *process);
