/* Hands figures in to `heapledger run`. See OPTION_COLLECT_VARIABLE. */
#pragma once

#include "report/snapshot.h"
#include "store/directory.h"

/* Returns false if no run has taken it. NULL tells the run of a loss. Needs the side stack. */
bool send_to_run(const char *path, struct snapshot *snapshot);

/* Hands a removed ledger in to its own run, which need not be ours. The context is the process. */
directory_remove_fn send_removed_ledger;
