/*
 * Whose the resident pages of a running process are, read from outside. The program does no work
 * for it. It prints nothing, and takes some milliseconds for each resident GiB.
 */
#pragma once

#include "cli/target/target.h"

/*
 * Replaces TABLE_RESIDENT by the rows of enum outside_part, and fills resident_bytes in the
 * mappings and in the global row. The snapshot must just have been read from the target, and may
 * omit anything. It returns false unless the process runs in our sight and lets us read its memory
 * map. TABLE_RESIDENT is then as it was, though the global row may have got the present RSS.
 */
bool resident_read(struct target *target, struct snapshot *snapshot);

struct pool_stacks {
	const char *pool; /* "(other)" for stacks of unknown or exited threads */
	int64_t threads;
	int64_t resident_bytes;
};

/* What does not fit into the tables. Pointers are into the snapshot's arena. */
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

	int64_t arena_heaps; /* how many 64 MiB heaps glibc has made for threads */
};

/* The same as resident_read. The details are valid only if it returns true. */
bool resident_read_details(struct target *target, struct snapshot *snapshot,
			   struct resident_details *details);

/*
 * The kernel's PSS of any process, or FIGURE_NULL. The kernel locks a whole mapping while it works
 * that out. So it is also null if one mapping has over 512 MiB resident, unless the caller insists.
 */
int64_t resident_pss_bytes(int64_t pid, bool insists);
