/* Appends figures to the inbox of `heapledger run`. See OPTION_COLLECT_VARIABLE. */
#pragma once

#include "report/snapshot.h"
#include "store/directory.h"

/* Returns false if no run has taken it. Needs the side stack. */
bool send_to_run(const char *path, struct snapshot *snapshot);

/*
 * Sends a removed ledger's bytes to the run that it belongs to, which may not be ours. The context
 * is the struct process.
 */
directory_remove_fn send_removed_ledger;
