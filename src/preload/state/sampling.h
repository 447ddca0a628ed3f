/* What the sampler keeps for a block, a thread and the process. See sample/sampler.h. */
#pragma once

#include "recorder/ranges.h"

/* Only its thread uses it. All zero at first. */
struct thread_sampler {
	/*
	 * Each allocation takes its size off this, and calls the sampler if the result is negative.
	 */
	int64_t countdown_bytes;
	int64_t further_bytes; /* from the end of the countdown to the next sample */
	uint64_t random;
	int64_t last_call_ns;
	uint32_t countdown_limit_bytes; /* 0 until the first distance has been drawn */
	uint32_t period_shift;		/* with which the distance was drawn, as in struct sample */
};

/* A module's code, as it is loaded now. */
struct code_range {
	uintptr_t start, bytes;
	frame_t to_frame; /* added to an address, this makes its frame */
};

enum { CODE_RANGES = 64 };

/* A walk begins with a few of our own frames, which are left out. */
enum { WALK_ADDRESSES = MAX_STACK_DEPTH + 8 };

/* The state of call stacks, history and mappings. Its lock guards all but the atomic fields. */
struct recorder {
	struct lock lock;
	_Atomic bool is_stuck;
	struct stack_table stacks;
	struct history history;
	struct range_table ranges;

	struct sample *spare_samples;
	struct sample *fresh_samples;
	size_t fresh_sample_count;
	/*
	 * The samples of freed blocks that wait to be removed, since the free could not get the
	 * lock.
	 */
	struct sample *_Atomic released_samples;

	/* These adapt the period. spent_ns is the time spent on sampling since window_start_ns. */
	_Atomic uint32_t period_shift;
	_Atomic int64_t window_start_ns;
	int64_t spent_ns;

	_Atomic bool has_stale_code; /* dlclose has run since the code ranges were found */
	unsigned range_count, ranges_added;
	struct code_range code_ranges[CODE_RANGES];
	uintptr_t addresses[WALK_ADDRESSES]; /* for the threads that have no state of their own */
};

/*
 * Every thread needs this lock now and then, so a holder that a signal handler has stopped or
 * jumped out of must not block them all. Returns false after two seconds, and from then on at once,
 * for as long as the lock stays held.
 */
static inline bool recorder_lock(struct recorder *recorder)
{
	const int64_t patience_ns = INT64_C(2000000000);
	bool is_taken = lock_try(&recorder->lock) ||
			(!recorder->is_stuck && lock_take_within(&recorder->lock, patience_ns));

	if (unlikely(recorder->is_stuck == is_taken))
		recorder->is_stuck = !is_taken;
	return is_taken;
}
