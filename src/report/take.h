/* Takes a snapshot of a ledger. */
#pragma once

#include "ledger/view.h"
#include "report/snapshot.h"

/*
 * Fills a snapshot, which is zeroed apart from its arena and `omitted`. Never waits for a writer,
 * and trusts nothing in the ledger. Returns NULL, or what went wrong. Release the snapshot either
 * way.
 */
const char *snapshot_take(struct snapshot *snapshot, const struct ledger_view *view,
			  enum snapshot_reason reason);
