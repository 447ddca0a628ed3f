/* TABLE_RESIDENT has no rows, the four of enum resident_part, or the seven of enum outside_part. */
#pragma once

#include "report/snapshot.h"

struct pool_stacks {
	const char *pool; /* "(other)" for stacks of unknown or exited threads */
	int64_t threads;
	int64_t resident_bytes;
};

/* What the command reads along with the seven parts. Pointers are into the snapshot's arena. */
struct resident_details {
	int64_t swap_bytes;	   /* swapped out, and so in no part */
	int64_t huge_bytes;	   /* transparent huge pages, within the parts; may be null */
	int64_t hugetlb_bytes;	   /* reserved huge pages, which the kernel leaves out of RSS */
	int64_t mapped_file_bytes; /* of "mappings", those of the kind "file" */

	const struct pool_stacks *stacks; /* "thread stacks" by pool, largest first */
	size_t stack_pool_count;

	/*
	 * These estimates add up to "heap unused". They are null if that is, and over any allocator
	 * but glibc unless its statistics are recent: ask for them before reading the snapshot.
	 */
	int64_t fragmented_bytes; /* free memory between live blocks */
	int64_t returnable_bytes; /* free pages that jemalloc has yet to return; 0 over glibc */
	int64_t overhead_bytes;	  /* the allocator's own records, and its rounding of sizes */
};

static inline bool resident_is_from_outside(const struct snapshot *snapshot)
{
	return snapshot->tables[TABLE_RESIDENT].count == OUTSIDE_PARTS;
}

/* Takes as much of `wanted` as there is. */
static inline int64_t take_bytes(int64_t *available, int64_t wanted)
{
	int64_t taken = wanted < 0 ? 0 : wanted < *available ? wanted : *available;

	*available -= taken;
	return taken;
}

int64_t resident_sum_of_parts(const struct snapshot *snapshot);

/* Gives either set as the rows of enum resident_part. Returns false if there are no rows. */
bool resident_fold(struct table parts, struct resident_row folded[RESIDENT_PARTS]);
