/* Hands a parent's figures to a child of fork, through a shadow of its ledger (ledger/shadow.h). */
#pragma once

#include "preload/state/process.h"

/* For the parent, just before and after the fork. The first is called in MODE_COUNTING. */
void forking_begin(struct process *process);
void forking_end(void);

/* For a new ledger, before anything is counted. */
void forking_inherit(struct process *process);
