/* What the caller of a scan chooses. */
#pragma once

#include "cli/scan/suppressions.h"
#include "cli/symbols/stack_names.h"

struct scan_request {
	struct name_request names;
	bool allows_long_pause;
	/*
	 * Roots are then not told apart by symbols and debug information, which saves reading
	 * those. Each module's data is one root.
	 */
	bool skips_symbols;
	/* Unless NULL, the lost blocks that it excuses, and those behind them, count as suppressed.
	 */
	const struct suppressions *suppressions;
};
