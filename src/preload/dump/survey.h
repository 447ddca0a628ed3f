/* Now and then, notes in the ledger what only the kernel knows, since it is gone after a kill. */
#pragma once

#include "preload/state/process.h"

/* Cheap enough for every slow path. */
static inline bool survey_is_due(const struct process *process)
{
	enum { EARLY_BYTES = 8 << 20 };
	const struct ledger_header *header = process->store.ledger.view.header;

	if (process->next_survey_ns)
		return header->last_active_ns >= process->next_survey_ns;
	/* A short and small process is spared the cost. */
	return process->recorder.history.epoch_count || header->high_bytes >= EARLY_BYTES;
}

/* The caller is in MODE_OUTSIDE. It does not call the allocator. */
void survey_take(struct process *process);
