/* The part of the ledger's header that is about its file. In format 1 it is all zero. */
#pragma once

#include <stdint.h>

struct store_fields {
	uint64_t spare[3];
};

_Static_assert(sizeof(struct store_fields) == 24, "the format is fixed");
