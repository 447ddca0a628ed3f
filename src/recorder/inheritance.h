/*
 * What a child of fork holds from before the fork. It has a private shadow (ledger/shadow.h) of the
 * ledger of each ancestor. It copies their live figures into its own ledger, and when it frees an
 * inherited block it lowers both, so that its own children find the shadows up to date.
 */
#pragma once

#include "recorder/ranges.h"

struct inheritance {
	/* By the fork count in a tag. A shadow is NULL if nothing is known of that ledger. */
	struct shadow *const *shadows;
	uint32_t count; /* the last of them is the parent's */
	struct range_table *ranges;
};

/* Reads an heir_t. One that an earlier process has set has another fork count, and gives 0. */
static inline struct stack_handle inheritance_heir(uint32_t fork_count, uint64_t heir)
{
	return (struct stack_handle){ tag_fork_count(heir) == fork_count ?
					      (uint32_t)heir % TAG_ID_RANGE :
					      0,
				      (uint32_t)(heir >> 32) };
}

/* Copies the sums into a new ledger. Returns how many stacks and ranges there are to copy too. */
size_t inheritance_copy_sums(const struct inheritance *inheritance);

/* A child that only calls exec need never do this. It must come before any range is recorded. */
void inheritance_copy_stacks(const struct inheritance *inheritance);

/* For a block from before the fork, and for its sample. Any thread may call these. */
void inheritance_free_block(const struct inheritance *inheritance, uint64_t tag, amount block);
void inheritance_free_sample(const struct inheritance *inheritance, uint64_t tag,
			     struct stack_handle handle, amount estimate);
