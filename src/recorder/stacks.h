/*
 * The table of call stacks. It has a limit in bytes. Past that, a new stack replaces the one that
 * holds the least of the next few in turn, whose figures go to the stack "(other)". So a leak that
 * starts late finds room, and the sums over all stacks never change.
 *
 * The caller holds the recorder lock. These functions may take the registry lock.
 */
#pragma once

#include "recorder/history.h"
#include "recorder/sample_weight.h"

/* The limits of the table: when a sample of the blocks has stacks, and when all have. */
enum { SAMPLED_STACKS_BYTES = 3 << 20, ALL_STACKS_BYTES = 64 << 20 };

enum { FIRST_STACK_SLOTS = 64 };

struct stack_table {
	struct ledger *ledger;
	struct history *history;
	size_t room_bytes;
	int64_t last_id;
	ref others[STACK_KINDS];
	ref spare_stacks, spare_blocks;
	size_t spare_block_count;
	struct stack *next_to_weigh;

	/* When every block is in the table, its own total tells the exact moment of the peak. */
	int64_t total_bytes, peak_bytes;
	uint32_t reset_epoch;

	/* A hash table, which is chained through the records. */
	ref *slots;
	size_t slot_count, stack_count;
	ref first_slots[FIRST_STACK_SLOTS];
};

struct stack_key {
	ref pool, event;
	enum stack_kind kind;
	const frame_t *frames; /* innermost first */
	size_t depth;
	bool is_complete;
};

/* How a block remembers its stack, which may be replaced while the block lives. */
struct stack_handle {
	ref at;
	uint32_t id;
};

/*
 * A sampled block's header points to this in place of holding the size. It lies in memory that a
 * forked child inherits, along with the block.
 */
struct sample {
	uint64_t size : 48;
	uint64_t period_shift : 16; /* log2 of the period, or 0 if it is fixed */
	struct stack_handle stack;
	struct sample *next; /* while it is spare, or waits to be released */
};

/* The table must be zero. With a `variance_unit` of 0, it is to have every block. */
void stacks_start(struct stack_table *table, struct ledger *ledger, struct history *history,
		  uint32_t variance_unit);

/* For a new period of sampling, which widens the errors of the stacks that there are. */
void stacks_note_period(struct stack_table *table, uint64_t period_bytes);

/* Finds or adds the stack. The handle's `at` is 0 if the ledger has no room even for "(other)". */
struct stack_handle stacks_find(struct stack_table *table, const struct stack_key *key);

/* For a new block. It comes before the block is counted in the rows, which may mark a peak. */
void stacks_add(struct stack_table *table, struct stack_handle handle, enum stack_kind kind,
		struct sample_weight weight);

void stacks_remove(struct stack_table *table, struct stack_handle handle, enum stack_kind kind,
		   struct sample_weight weight);

/* The handle's stack, or the "(other)" of its kind if it has been dropped. */
struct stack *stacks_resolve(const struct stack_table *table, struct stack_handle handle,
			     enum stack_kind kind);

/* The stack "(other)" of a kind, or a handle whose `at` is 0. */
struct stack_handle stacks_other(struct stack_table *table, enum stack_kind kind);
