/* The latest scan of a process, in a file beside its ledger. Nothing here prints. */
#pragma once

#include <sys/types.h>

#include "report/snapshot.h"

/* `owner` is the ledger's. Returns 0 or an errno value. */
int kept_scan_write(const char *ledger_path, uid_t owner, const struct snapshot *snapshot);

/* Adds the four tables to a snapshot of that ledger, if the file is there and is whole. */
void kept_scan_read(const char *ledger_path, uid_t owner, struct snapshot *snapshot);
