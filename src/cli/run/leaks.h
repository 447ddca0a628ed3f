/* Sorts the live blocks of one process into the runtimes', the suppressed, and leaks. */
#pragma once

#include "cli/scan/suppressions.h"
#include "report/snapshot.h"

struct leaks {
	/* All that is live and is not known to be excused, even if it is in no stack. */
	int64_t bytes;
	int64_t runtime_bytes, suppressed_bytes;
	bool has_every_stack;
	const struct stack_row **stacks; /* those that leak; in the snapshot's arena */
	size_t stack_count;
};

/* It finds names for stacks, so only one thread at a time may call it. */
struct leaks leaks_find(struct snapshot *snapshot, const struct suppressions *suppressions);
