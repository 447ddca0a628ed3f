/*
 * The address ranges that are in use, kept exactly through partial unmaps and replacements. The
 * caller holds the recorder lock.
 */
#pragma once

#include "recorder/stacks.h"

/* All zero at first. */
struct range_table {
	_Atomic ref mappings; /* the root of the program's and the allocator's ranges */
	_Atomic ref blocks;
	ref spare;
	size_t record_count;
};

/*
 * The system call is made without the lock, so another thread can be given an address that has been
 * unmapped before the unmapping is recorded. Stamps put that right: they are numbers that rise,
 * taken before a call that unmaps and after one that maps, and a removal spares what has a later
 * stamp.
 */
struct range_change {
	uint64_t start, end, stamp;
	enum range_kind kind;
	/* For RANGE_OF_PROGRAM. */
	enum stack_kind stack_kind;
	struct stack_handle stack;
	bool joins_previous; /* if that ends at its start and has the same stack, as after sbrk */
};

/* It replaces whatever it overlaps. Blocks overlap only blocks. */
void ranges_add(struct range_table *table, struct stack_table *stacks,
		const struct range_change *change);

/* Only the change's addresses and stamp matter, and whether its kind is RANGE_OF_BLOCK. */
void ranges_remove(struct range_table *table, struct stack_table *stacks,
		   const struct range_change *change);

/*
 * Removes `old`, which may be empty, and adds `new`. The kernel does that in one step, so the new
 * range's stack gets no low in its history from the moment between.
 */
void ranges_replace(struct range_table *table, struct stack_table *stacks,
		    const struct range_change *old, const struct range_change *new);

/* The mapping that holds the address, or NULL. */
const struct range *ranges_find(struct range_table *table, const struct ledger *ledger,
				uint64_t address);

/* The change that would add the range again. */
struct range_change ranges_change_of(const struct range *range);
