/*
 * Chooses the blocks that get a call stack, and updates the stacks' figures when those blocks are
 * allocated and freed. Its countdown also sends a busy thread to the slow path at regular
 * intervals, so the history advances even while the live bytes stay the same.
 */
#pragma once

#include "preload/backend/header.h"
#include "preload/state/tls.h"

/* For a new ledger. */
void sampler_start(struct process *process);

/*
 * Takes a block's bytes, which are not 0, off the countdown. Returns false if that has run out, and
 * the caller must then call sampler_consider or sampler_take_back.
 */
static ALWAYS_INLINE bool sampler_skips(size_t bytes)
{
	return likely((tls.sampler.countdown_bytes -= (int64_t)bytes) >= 0);
}

/*
 * Returns the block's sample, or NULL if it is not sampled after all. This comes before the block
 * is counted. The caller has entered the ledger.
 */
struct sample *sampler_consider(struct actor actor, ref event, uint64_t size,
				uintptr_t return_address);

/* Puts the bytes back on the countdown, for a thread that cannot enter the ledger to sample. */
static inline void sampler_take_back(uint64_t size)
{
	tls.sampler.countdown_bytes += (int64_t)sample_bytes_of(size);
}

/* Takes a freed block's sample out of its stack's figures. The caller may be in any mode. */
void sampler_release(const struct header *header);
