/* Tells whether a thread's seccomp filters let it make the system calls that we would ask of it. */
#pragma once

#include <sys/types.h>

#include "cli/trace/refusal.h"

/* What the filters do to a call at worst, whatever its arguments. */
enum filter_outcome { FILTER_ALLOWS, FILTER_FAILS, FILTER_KILLS };

enum { SYSTEM_CALL_LIMIT = 512 };

struct filter_outcomes {
	unsigned char of_call[SYSTEM_CALL_LIMIT];
};

/* For a stopped thread. Returns false if there are filters that cannot be read. */
bool filters_read(pid_t tid, struct filter_outcomes *outcomes, struct refusal *why);

/* Whether tracee_call is safe, and none of these calls fares worse. The list ends with -1. */
bool filters_permit(const struct filter_outcomes *outcomes, enum filter_outcome worst,
		    const int *calls);
