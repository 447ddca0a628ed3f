/* The flags of both halves of the profile command. */
#pragma once

#include "cli/symbols/name_flags.h"

enum profile_flag {
	FLAG_WAIT, /* only for a process */
	FLAG_SORT, /* these three only for top */
	FLAG_LIMIT,
	FLAG_EXACT,
	FLAG_LINES,
	FLAG_FIGURE,
	FLAG_SOURCE,
	FLAG_POOL,
	FLAG_BASE,
	FLAG_SKIP,
	FLAG_ALL_FRAMES,
	FLAG_NAMES,
	FLAG_COUNT = FLAG_NAMES + NAME_FLAG_COUNT
};
