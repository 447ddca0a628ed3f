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
	uintptr_t start, end;
	uint64_t stamp;
	enum stack_kind kind;
	bool has_kind; /* false if the ranges could not be searched */
};

struct old_mapping mappings_before_move(uintptr_t start, uintptr_t end);

struct new_mapping {
	uintptr_t start, end;
	enum stack_kind kind; /* STACK_KINDS if it is not recorded, and only replaces others */
	bool is_from_break;
	uintptr_t return_address;
	const struct old_mapping *moved_from; /* may be NULL */
};

/* After the system call has succeeded. */
void mappings_add(const struct new_mapping *mapping);
void mappings_remove(uintptr_t start, uintptr_t end, uint64_t stamp);

/*
 * For a block of LARGE_BLOCK_BYTES or more: after it was allocated, and before it is freed or
 * resized.
 */
void mappings_add_block(const void *block, size_t offset, size_t size);
void mappings_remove_block(const void *block, size_t offset, size_t size);

extern _Atomic uint32_t mappings_waiting __attribute__((visibility("hidden")));

/* Records the queued calls, if mappings_waiting is not 0. The caller is in MODE_COUNTING. */
void mappings_catch_up(struct process *process);

/* In a child of fork. */
void mappings_after_fork(void);
