/*
 * The address ranges that are in use, kept exactly through partial unmaps and replacements. Any
 * thread may call these, even in a signal handler, and none waits for another.
 */
#pragma once

#include "recorder/range_index.h"
#include "recorder/stacks.h"

struct range_table {
	struct stack_table *stacks;
	struct item_pool nodes;
	_Atomic tree_version mappings; /* the program's and the allocator's */
	_Atomic tree_version blocks;
	struct spare_list spare;
	_Atomic uint32_t record_count;
	struct row *_Atomic mapped_row;
};

/*
 * Another thread can be given an address that has been unmapped before the unmapping is recorded.
 * Stamps put that right: they are numbers that rise, taken before a call that unmaps and after one
 * that maps, and a removal spares what has a later stamp.
 */
struct range_change {
	uint64_t start, end, stamp;
	enum range_kind kind;
	uint16_t page_shift;
	/* For RANGE_OF_PROGRAM. */
	enum stack_kind stack_kind;
	struct stack_handle stack;
	bool joins_previous; /* if that ends at its start and has the same stack, as after sbrk */
	bool is_move;	     /* it is one half of an mremap, so the history gets no low from it */
};

/* The table must be zero. */
void ranges_start(struct range_table *table, struct stack_table *stacks);

/* It replaces whatever it overlaps. Blocks overlap only blocks. */
void ranges_add(struct range_table *table, const struct range_change *change);

/* Only the change's addresses, stamp and is_move matter, and whether its kind is RANGE_OF_BLOCK. */
void ranges_remove(struct range_table *table, const struct range_change *change);

/* After the changes of one mremap: the history learns where they have left a stack. */
void ranges_end_move(struct range_table *table, struct stack_handle stack);

/* Finds the lowest mapping that ends after the address. */
bool ranges_find_after(struct range_table *table, uint64_t address, struct range_change *found);

/* The change that would add the range again. */
struct range_change ranges_change_of(const struct range *range);
