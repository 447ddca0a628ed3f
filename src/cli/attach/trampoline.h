/* The machine code of a detour. */
#pragma once

#include <stdbool.h>

#include "base/attach_format.h"

#define DETOUR_MAGIC UINT64_C(0x72756f7465646c68)

/* How far the code may lie from its function, and how much of the function is read. */
#ifdef __x86_64__
enum { DETOUR_REACH_BYTES = 1 << 30, PROLOGUE_BYTES = 160, WRITTEN_BYTES = PATCH_BYTES };
#else
enum { DETOUR_REACH_BYTES = 120 << 20, PROLOGUE_BYTES = 8, WRITTEN_BYTES = 4 };
#endif

struct detour_code {
	uint8_t dispatch[48]; /* goes to the hook, or for the module's own calls to the trampoline
			       */
	uint8_t trampoline[48];
	uint64_t hook, own_callers_start, own_callers_bytes, magic;
};

_Static_assert(sizeof(struct detour_code) == DETOUR_CODE_BYTES, "the library knows the size");

/*
 * Makes the code that is to lie at `address`, and fills in the rest of the detour. Returns false if
 * the function's first instructions cannot be moved.
 */
bool trampoline_make(struct detour *detour, const uint8_t prologue[PROLOGUE_BYTES],
		     uint64_t address, struct detour_code *code);
