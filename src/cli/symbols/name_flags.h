/* The flags of the commands that put names to call stacks. */
#pragma once

#include "cli/common/cli.h"
#include "cli/symbols/stack_names.h"

enum { NAME_FLAG_FULL, NAME_FLAG_ROOT, NAME_FLAG_DEBUG_DIR, NAME_FLAG_TRUST, NAME_FLAG_COUNT };

/* Entries for a command's table of flags, from the position `first` on. */
/* clang-format off */
#define NAME_FLAGS(first) \
	[(first) + NAME_FLAG_FULL] = { "full-names", NULL, \
		"show functions with their template arguments and parameters" }, \
	[(first) + NAME_FLAG_ROOT] = { "root", "DIR", \
		"find the program and its libraries under DIR, such as a container's image" }, \
	[(first) + NAME_FLAG_DEBUG_DIR] = { "debug-dir", "DIR", \
		"look for separate debug files in DIR too" }, \
	[(first) + NAME_FLAG_TRUST] = { "trust-files", NULL, \
		"take names from copies of the program's files, where no build id can prove them" }
/* clang-format on */

/* Sets the request's full_names and search. Returns false after telling the user why. */
bool name_flags_read(const struct invocation *call, int first, struct name_request *request);
