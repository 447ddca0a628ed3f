/* The flags of both halves of the profile command. */
#pragma once

enum profile_flag {
	FLAG_WAIT, /* only for a process */
	FLAG_SORT, /* these three only for top */
	FLAG_LIMIT,
	FLAG_EXACT,
	FLAG_LINES,
	FLAG_FIGURE,
	FLAG_SKIP,
	FLAG_ROOT,
	FLAG_DEBUG_DIR,
	FLAG_TRUST_FILES,
	FLAG_COUNT
};
