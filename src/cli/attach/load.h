/* Passes a request to the library in a running process, and loads the library first if need be. */
#pragma once

#include <sys/types.h>

#include "base/attach_format.h"
#include "cli/trace/refusal.h"

struct pauses {
	int64_t of_one_ns, of_all_ns;
};

/* Returns false if the request got no answer. Only VERB_ATTACH needs `library`, and loads it. */
bool load_and_ask(pid_t pid, const char *library, struct attach_request *request,
		  struct pauses *pauses, struct refusal *why);
