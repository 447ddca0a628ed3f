/*
 * Notes the very call that takes the process to a new peak in bytes, which the windows alone would
 * hide. With one thread, its meter gives the level. With more, that takes a shared level, to which
 * every call adds. Any thread may call; no lock is taken.
 */
#pragma once

#include "ledger/records.h"

/* Notes the time of a new peak, and tells the stacks to save their figures. */
void peak_note(struct ledger *ledger);

/* From now on every call adds to the shared level. Every meter must be closed. */
void peak_share_level(struct ledger *ledger);

/*
 * Call it for each new block while notes_each_peak is set. `unused_bytes` is how far the thread's
 * total is below its ceiling.
 */
void peak_after_alloc(struct ledger *ledger, int64_t unused_bytes, amount block);

static ALWAYS_INLINE void peak_after_free(const struct ledger *ledger, amount block)
{
	if (unlikely(ledger->shares_level))
		ledger->extension->shared_level_bytes -= block[BYTES];
}

/* For the thread that applies a reset. */
void peak_restart(struct ledger *ledger, int64_t unused_bytes);

/* It rises with each new peak that is noted. */
static ALWAYS_INLINE int64_t peak_bytes(const struct ledger *ledger)
{
	return counter_load(ledger->notes_each_peak ? &ledger->extension->peak_bytes :
						      &ledger->global_row->high.of[BYTES]);
}
