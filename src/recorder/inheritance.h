/*
 * What a parent hands to a child of fork. The child cannot see the parent's ledger, so the parent
 * copies this into ordinary memory just before the fork. The child fills in the refs of its own.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "ledger/block_header.h"
#include "recorder/ranges.h"

/* The live blocks of one bucket, or of one pool and event that the parent itself inherited. */
struct inherited_bucket {
	uint32_t tag_bits; /* the low half of its blocks' tags; 0 if no tag leads here */
	const char *pool, *event;
	bool is_global;
	amount blocks;
	ref record; /* the child's struct inherited */
};

struct inherited_stack {
	const char *pool, *event;
	bool is_global, is_other;
	struct stack_key key;
	int64_t bytes;
	struct stack_handle handle; /* the child's */
};

/*
 * Finds the stack of a sample from before the fork. `name` has the fork count of the block's tag in
 * its high half, and the id from the sample's handle in its low half.
 */
struct stack_alias {
	uint64_t name;
	struct inherited_stack *stack;
};

struct inherited_range {
	struct range_change change;
	const struct inherited_stack *stack;
};

struct inheritance {
	struct arena arena; /* holds all of it */
	bool is_known;	    /* false if the parent did not know what it had inherited */
	bool has_small_heap;
	const char *ancestors;
	pid_t parent_pid;

	struct inherited_bucket *buckets; /* by rising tag_bits */
	size_t bucket_count;
	const struct module_record **modules; /* by serial */
	size_t module_count;
	struct inherited_stack *stacks;
	size_t stack_count;
	const void **aliases; /* the child sorts them by name */
	size_t alias_count;
	struct inherited_range *ranges;
	size_t range_count;
};

static inline uint64_t stack_alias_name(uint64_t tag, uint32_t stack_id)
{
	return (uint64_t)((uint32_t)tag / TAG_ID_RANGE) << 32 | stack_id;
}
