#pragma once

#include "ledger/view.h"
#include "report/snapshot.h"

/* Fills the allocator's tables and the split of resident memory from the ledger's last sample. */
void allocator_tables_read(struct snapshot *snapshot, const struct ledger_view *view);
