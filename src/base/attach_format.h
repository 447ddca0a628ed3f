/* What the command and the library agree on to attach and detach. */
#pragma once

#include <stdint.h>

/* The digit changes with anything in this file, so that a command never misuses another library. */
#define ATTACH_FUNCTION heapledger_attach_3

/* The command puts this in the path that it gives to dlopen. By that the library knows its role. */
#define ATTACH_PATH_MARK "/././"

/* The first comes before each of the others, and changes nothing that the program can see. */
enum attach_verb { VERB_LIST_DETOURS, VERB_ATTACH, VERB_DETACH };

enum attach_answer {
	ATTACH_UNANSWERED,
	ATTACH_DONE,
	ATTACH_NOT_NEEDED, /* it is attached, or detached, already */
	ATTACH_IS_PRELOADED,
	ATTACH_CANNOT_START,
};

enum { MAX_ATTACH_SETTINGS = 16, MAX_DETOURS = 128, PATCH_BYTES = 5 };

/* A function whose first instructions the command replaces by a jump to a hook. */
struct detour {
	char name[48];
	uint64_t entry, bytes, hook;
	uint64_t own_callers_start, own_callers_bytes; /* calls from there pass the hook by */

	/* The command fills these in once. The trampoline does what the function did. */
	uint64_t trampoline, site;
	uint8_t original[PATCH_BYTES], patch[PATCH_BYTES];
	/* For an instruction that starts within the patch, its offset in the trampoline; or 0. */
	uint8_t moved[PATCH_BYTES];
};

/* The code that belongs to a detour lies in so many bytes, at a multiple of that. */
enum { DETOUR_CODE_BYTES = 128 };

struct attach_request {
	int32_t verb, answer;
	uint64_t detours, detour_count; /* from the library */
	uint64_t is_recording;
	char settings[4096]; /* NAME=VALUE strings as in the environment, and then an empty one */
};
