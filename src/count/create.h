/* Sets up an empty ledger, and adds up a whole one. */
#pragma once

#include "ledger/records.h"

/* `memory` is the zeroed first segment, with at least its header writable. */
bool ledger_create(struct ledger *ledger, void *memory, ledger_grow_fn *grow,
		   int64_t precision_bytes);

/* Notes how far the wall clock is from the monotonic one, in which the ledger keeps its times. */
void ledger_note_wall_clock(struct ledger_header *header);

/* The blocks and bytes that are live now. It is exact while no thread is inside the allocator. */
amount ledger_live(const struct ledger *ledger);

/*
 * A single thread's marks are exact at any precision, so a new ledger of precision 0 may use
 * windows until it gets a second thread. Call thread_expect_second before that thread starts.
 */
void ledger_allow_windows(struct ledger *ledger);

/* Keeps a new ledger's peak in bytes exact at any precision. It needs the same call. */
void ledger_keep_exact_peak(struct ledger *ledger);
