/* What the sampler keeps for a thread and for the process. See sample/sampler.h. */
#pragma once

#include "base/memo.h"
#include "recorder/inheritance.h"

/* Each has a countdown of its own. Only one of the first two is in use in a process. */
enum sampled { SAMPLED_HEADERS, SAMPLED_LIGHT, SAMPLED_OBJECTS, SAMPLED_KINDS };

/* Only its thread uses it. All zero at first. */
struct thread_sampler {
	/* Each allocation takes its size off this, and calls the sampler if that borrows. */
	uint64_t countdown_bytes;
	int64_t further_bytes; /* from the end of the countdown to the next sample */
	/* While the countdown is still the same, the thread has allocated nothing since this block.
	 */
	uintptr_t last_key;
	uint32_t countdown_after_last;
	uint16_t period_shift; /* with which the distance was drawn, as in struct sample */
	bool has_distance;
};

/* Adapts a period to the time that its samples take. The threads' races only blur the estimate. */
struct period {
	_Atomic uint32_t shift;
	_Atomic int64_t window_start_ns, spent_ns;
};

/* A walk begins with a few of our own frames, which are left out. */
enum { WALK_ADDRESSES = MAX_STACK_DEPTH + 8 };

/* Room for one walk, since the thread's own stack may be tiny. */
struct scratch {
	uint32_t spare_link, item;
	uintptr_t addresses[WALK_ADDRESSES];
	uintptr_t stack_pointers[WALK_ADDRESSES];
	frame_t merged[WALK_ADDRESSES]; /* the addresses with an interpreter's frames among them */
	union {
		struct module_record module;
		struct function_record function;
		char bytes[sizeof(struct module_record) + MODULE_PATH_BYTES];
	} model;
};

struct recorder {
	struct stack_table stacks;
	struct history history;
	struct range_table ranges;
	struct period periods[SAMPLED_KINDS];
	struct item_pool scratches;
	struct inheritance inheritance;
	_Atomic int32_t calls_until_inheritance;
};
