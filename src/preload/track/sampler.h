/*
 * Chooses the blocks that get a call stack, and keeps the stacks' figures as those blocks come and
 * go. Its countdown also brings a busy thread here every so many bytes, which keeps the history
 * going when no level moves.
 */
#pragma once

#include "preload/backend/header.h"
#include "preload/state/tls.h"

/* For a new ledger. */
void sampler_start(struct process *process);

/* Counts a block's bytes, which are not 0. If it returns false, sampler_consider must follow. */
static ALWAYS_INLINE bool sampler_lets_pass(size_t bytes)
{
	return likely((tls.sampler.countdown_bytes -= (int64_t)bytes) >= 0);
}

/*
 * Returns the block's sample, or NULL if it is not sampled after all. This comes before the block
 * is counted. The caller has entered the ledger.
 */
struct sample *sampler_consider(struct actor actor, ref event, uint64_t size,
				uintptr_t return_address);

/* In its place, for a block that cannot be sampled since the thread cannot enter the ledger. */
static inline void sampler_take_back(uint64_t size)
{
	tls.sampler.countdown_bytes += (int64_t)sample_bytes_of(size);
}

/* For a sampled block that has been freed, after it was counted. The caller may be in any mode. */
void sampler_release(const struct header *header);
