/*
 * Now and then, notes in the ledger what only the kernel knows, since that is gone after a kill:
 * the resident size, the cgroup and the ancestors.
 */
#pragma once

#include "preload/state/process.h"

/* The caller is in MODE_OUTSIDE. It does not call the allocator. */
void survey_take(struct process *process);

/* What the heap and the program's mappings come to. */
static inline int64_t survey_level_bytes(const struct process *process)
{
	const struct ledger *ledger = &process->store.ledger;

	return counter_load(&ledger->global_row->reserved.of[BYTES]) +
	       counter_load(&ledger->view.header->mapped_bytes);
}

/* This is cheap enough for every slow path. */
static inline void survey_if_due(struct process *process)
{
	enum { EARLY_BYTES = 8 << 20 };
	const struct survey_plan *plan = &process->survey;
	int64_t now_ns = counter_load(&process->store.ledger.view.header->last_active_ns);
	int64_t due_ns = counter_load(&plan->due_ns);
	/* A short and small process is spared the cost. */
	bool is_due = due_ns ? now_ns >= due_ns : process->recorder.history.epoch_count > 0;

	if (unlikely(is_due || survey_level_bytes(process) >
				       counter_load(&plan->due_level_bytes) + EARLY_BYTES))
		survey_take(process);
}
