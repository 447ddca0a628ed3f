/* The parent's half of inheritance: the copy that it makes just before a fork. */
#pragma once

#include "preload/state/process.h"
#include "recorder/inheritance.h"

/* Returns NULL if there is no memory. The caller is in MODE_COUNTING. */
struct inheritance *fork_copy_make(struct process *process);

/* For the parent, after the fork. */
void fork_copy_release(struct inheritance *inheritance);
