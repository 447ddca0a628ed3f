/*
 * Counts what has no header: blocks in light mode, and an interpreter's objects. Only a sample of
 * them is seen, and each is found again by its address. A block counts in the usual buckets, with
 * the weight of all those that it stands for. An object counts only in its stack.
 */
#pragma once

#include "preload/backend/table.h"
#include "preload/sample/sampler.h"

/* Whether a block of this size may go to the backend unseen. Otherwise nothing has changed. */
static ALWAYS_INLINE bool light_skips(size_t size)
{
	if (sampler_skips(SAMPLED_LIGHT, size))
		return true;
	sampler_take_back(SAMPLED_LIGHT, size);
	return false;
}

/* With NULL for the block, it only starts the next countdown. */
void light_end_countdown(enum sampled what, const void *block, size_t size,
			 uintptr_t return_address);

/* For a new block or object, which may be NULL. */
static ALWAYS_INLINE void light_note(enum sampled what, const void *block, size_t size,
				     uintptr_t return_address)
{
	if (block && !sampler_skips(what, size))
		light_end_countdown(what, block, size, return_address);
}

/* A sample that has been taken out of the table, and whose block may yet stay if a realloc fails.
 */
struct leaving {
	struct sample *sample; /* NULL if the block has none */
	bool is_temporary;
};

/* Call the first before the block is freed or resized, and one of the others afterwards. */
struct leaving light_take_out(const void *block);
void light_release(struct leaving leaving);
void light_put_back(struct leaving leaving);

/* For a block or object that is about to be freed. */
static ALWAYS_INLINE void light_note_free(const void *block)
{
	if (samples_may_hold(block))
		light_release(light_take_out(block));
}

/* Releases every sample, since the frees of their blocks may have been missed. */
void light_release_all(void);
