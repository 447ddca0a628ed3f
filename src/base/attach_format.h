/* What the command and the library agree on to attach and detach. */
#pragma once

#include <stdint.h>

/* The digit changes with anything in this file, so that a command never misuses another library. */
#define ATTACH_FUNCTION heapledger_attach_2

/* The command puts this in the path that it gives to dlopen. By that the library knows its role. */
#define ATTACH_PATH_MARK "/././"

enum attach_verb { VERB_ATTACH, VERB_DETACH };

enum attach_answer {
	ATTACH_UNANSWERED,
	ATTACH_DONE,
	ATTACH_NOT_NEEDED, /* it is attached, or detached, already */
	ATTACH_IS_PRELOADED,
	ATTACH_CANNOT_START,
	ATTACH_CANNOT_PATCH,
};

enum { MAX_ATTACH_SETTINGS = 16, SWITCHED_FUNCTIONS = 4 };

struct attach_request {
	int32_t verb, answer;
	/* From the library: where malloc and its like were and are now, and its own range. */
	uint64_t from[SWITCHED_FUNCTIONS], to[SWITCHED_FUNCTIONS], library_start, library_end;
	char settings[4096]; /* NAME=VALUE strings as in the environment, and then an empty one */
};
