/* The command's copy of the library's list of detours. */
#pragma once

#include "base/attach_format.h"
#include "cli/trace/remote.h"

struct patches {
	struct remote *remote;
	struct tracee *thread; /* it is stopped where calls can be made */
	uint64_t address;      /* of the library's list */
	struct detour list[MAX_DETOURS];
	size_t count, placed_count;
	int64_t pause_ns; /* of the other threads */
};
