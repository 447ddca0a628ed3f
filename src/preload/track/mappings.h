/*
 * Records the address ranges that the program and the allocator map, and the large blocks. Each
 * function preserves errno, and is safe in a signal handler, under the allocator's locks, during
 * its start, and while the program keeps its other threads stopped.
 */
#pragma once

#include "preload/state/process.h"

/* A number for struct range_change: take it before a call that unmaps. */
uint64_t mappings_stamp(void);

/* What mremap is about to move or resize. */
struct old_mapping {
	uintptr_t start;
	bool stays; /* with MREMAP_DONTUNMAP */
	/* The first recorded range that ends after `start`, with the stamp of this call. */
	struct range_change first;
};

struct old_mapping mappings_before_move(uintptr_t start, bool stays);
void mappings_move(const struct old_mapping *old, size_t old_bytes, uintptr_t start, size_t bytes,
		   uintptr_t return_address);

/* After the system call has succeeded. Its kind and stamp need not be set. */
void mappings_add(struct range_change change, uintptr_t return_address);
void mappings_remove(uintptr_t start, uintptr_t end, uint64_t stamp);

/* For a block of LARGE_BLOCK_BYTES or more: after it was allocated, and before it is freed or
 * resized. */
void mappings_add_block(const void *block, size_t offset, size_t size);
void mappings_remove_block(const void *block, size_t offset, size_t size);

/* The same without a look at the block, which may be gone. */
void mappings_remove_range_of_block(const void *block, size_t size);

/* Records the calls that came before the process had a ledger. */
void mappings_catch_up(struct process *process);
