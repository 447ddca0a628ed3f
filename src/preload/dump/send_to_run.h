/* Hands figures in to `heapledger run`. See OPTION_COLLECT_VARIABLE. */
#pragma once

#include "report/snapshot.h"
#include "store/directory.h"

/* Returns false if no run has taken it. Needs the side stack. */
bool send_to_run(const char *path, struct snapshot *snapshot);

/* Sends a removed ledger's bytes to its own run, which may not be ours. Its context is the process.
 */
directory_remove_fn send_removed_ledger;
