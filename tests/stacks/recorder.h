/* Drives a stack table and a history as the library does, by a clock that the test sets. */
#pragma once

#include "base/os.h"
#include "recorder/stack_index.h"
#include "unit/bare.h"

struct bare_recorder {
	struct ledger *ledger;
	struct stack_table stacks;
	struct history history;
	ref pool, event;
	int64_t now_ns;		/* of the monotonic clocks */
	int64_t wall_offset_ns; /* from those to the wall clock */
};

extern struct bare_recorder recorder;

/* Starts afresh, in a new ledger. With a `variance_unit` of 0, the stacks are exact. */
void recorder_start(int64_t precision_bytes, uint32_t variance_unit);

/* The same in zeroed memory of LEDGER_MAX_BYTES, with exact figures. */
void recorder_start_in(void *memory);

/* Lets time pass, and then does what a slow path does first. */
void recorder_enter_after(int64_t ns);

/* A stack's frames are made from its number, and tell that number again. */
struct stack_handle recorder_stack(uint64_t number);
uint64_t recorder_number_of(const struct call_stack *stack);
bool recorder_has_right_frames(const struct call_stack *stack);

/* Adds a block to an exact stack, or removes one if `bytes` is negative. */
void recorder_change(struct stack_handle stack, int64_t bytes);

/* Returns how many rows the series that begins at `first` has, and checks that it has no gap. */
size_t recorder_series_length(const struct snapshot *snapshot, size_t first);
