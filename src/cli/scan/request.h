/* What the caller of a scan chooses. */
#pragma once

#include "cli/symbols/stack_names.h"

struct lost_block {
	uint64_t address, bytes;
	/* Its own if it was sampled, or else that of a lost block like it; NULL if there is none.
	 */
	const struct call_stack *stack;
};

struct scan_request {
	struct name_request names;
	bool allows_long_pause;
	/*
	 * Roots are then not told apart by symbols and debug information, which saves reading
	 * those. Each module's data is one root.
	 */
	bool skips_symbols;
	/*
	 * Unless NULL, it is asked about each lost block. A block that it excuses counts as
	 * suppressed, and so do the lost blocks that can be reached from it.
	 */
	bool (*excuses)(void *context, const struct snapshot *snapshot,
			const struct lost_block *block);
	void *context;
};
