/*
 * Chooses the blocks that get a call stack, and updates the stacks' figures when those blocks are
 * allocated and freed. Its countdown also brings a thread here after every few KiB, so the history
 * advances even while the live bytes stay the same. No thread waits for another.
 */
#pragma once

#include "preload/backend/header.h"
#include "preload/sample/call_stack.h"
#include "preload/sample/samples.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/arch.h"

/* For a new ledger. */
void sampler_start(struct process *process);

/*
 * Takes a block's bytes off the countdown. Returns false if that has run out. The caller must then
 * get true from sampler_refills or sampler_hurries, or call sampler_decide or sampler_take_back.
 */
static ALWAYS_INLINE bool sampler_skips(enum sampled what, size_t bytes)
{
	uint64_t *countdown = &tls.samplers[what].countdown_bytes;

	/* No empty block reaches the fast path of exact mode, so that saves an instruction. */
	return likely(!(what == SAMPLED_HEADERS ? arch_subtract(countdown, bytes) :
						  arch_subtract_at_least_one(countdown, bytes)));
}

static ALWAYS_INLINE void sampler_take_back(enum sampled what, size_t bytes)
{
	tls.samplers[what].countdown_bytes += sample_bytes_of(bytes);
}

/* Makes the countdown run out within so many bytes. The next sample stays where it is. */
static inline void sampler_shorten(enum sampled what, uint32_t bytes)
{
	struct thread_sampler *own = &tls.samplers[what];
	int64_t cut_bytes = (int64_t)own->countdown_bytes - bytes;

	if (cut_bytes <= 0)
		return;
	own->countdown_bytes -= (uint64_t)cut_bytes;
	own->countdown_after_last -= (uint32_t)cut_bytes;
	own->further_bytes += cut_bytes;
}

static inline bool sampler_has_just_taken(enum sampled what, const void *block)
{
	return tls.samplers[what].last_key == samples_key_of(block);
}

/* Restarts the countdown, if no sample is due and nothing else needs the slow path. */
bool sampler_refills(enum sampled what);

/* The same when every block has a stack: whether this one may get it outside the slow path. */
static ALWAYS_INLINE bool sampler_hurries(size_t bytes)
{
	struct thread_sampler *own = &tls.samplers[SAMPLED_HEADERS];

	if ((own->further_bytes -= (int64_t)bytes) < 0)
		return false;
	own->countdown_bytes = 0;
	return true;
}

struct sample_request {
	enum sampled what;
	unsigned period_shift; /* set by sampler_decide */
	const void *block;
	uint64_t size;
	struct stack_request stack;
};

/* Restarts the countdown, and returns whether the block is sampled. The caller has entered the
 * ledger. */
bool sampler_decide(struct process *process, struct sample_request *request);

/*
 * These two add the block to its stack, before it is counted in the rows, and return NULL if there
 * is no memory. The caller is in MODE_COUNTING. The second is for a stack that has been found
 * already. `start_ns` is when that search began, if it counts towards the period.
 */
struct sample *sampler_take(struct process *process, const struct sample_request *request);
struct sample *sampler_add(struct process *process, const struct sample_request *request,
			   struct stack_handle stack, unsigned stride_shift, int64_t start_ns);

static ALWAYS_INLINE void sampler_note_last_block(const struct sample_request *request)
{
	struct thread_sampler *own = &tls.samplers[request->what];

	own->last_key = samples_key_of(request->block);
	own->countdown_after_last = (uint32_t)own->countdown_bytes;
}

/* Whether the thread has allocated nothing since this sampled block. Ask before a realloc does. */
static ALWAYS_INLINE bool sampler_ends_temporary(enum sampled what, const void *block)
{
	struct thread_sampler *own = &tls.samplers[what];

	if (own->last_key != samples_key_of(block))
		return false;
	own->last_key = 0;
	return own->countdown_after_last == own->countdown_bytes;
}

/*
 * jemalloc can discard all blocks of an arena that the program has made. So while the thread may
 * use one, each of its blocks gets a record.
 */
void sampler_set_own_arena(bool is_in_own_arena);

struct sample_weight sampler_weight_of(struct process *process, const struct sample *sample);

/* Charges a sample to another stack from now on. The caller is in MODE_COUNTING. */
void sampler_move(struct process *process, struct sample *sample, struct stack_handle stack);

/* Takes a freed block out of its stack's figures. The caller may be in any mode. */
void sampler_release(struct sample *sample, bool is_temporary);

static ALWAYS_INLINE bool sampler_is_inherited(const struct process *process, uint64_t tag)
{
	return tag_fork_count(tag) != tag_fork_count(process->tag_bias);
}
