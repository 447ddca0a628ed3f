#pragma once

#include "report/snapshot.h"

/*
 * Adds what the command knows and a ledger or the library's dump does not: the trends, and for a
 * dead process the OOM kills that its cgroup has had since. A dump that has them keeps its own.
 */
void snapshot_complete(struct snapshot *snapshot);
