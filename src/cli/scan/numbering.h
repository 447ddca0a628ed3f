/* Gives each distinct pair of words a number. Zeroed, it is empty. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

struct numbering {
	struct htab *table;
	struct arena arena;
	struct numbered_pair *last; /* neighbouring blocks are often alike */
};

/* Where the pair's number is kept. It is 0 for a new pair, until the caller sets it. */
uint32_t *numbering_find(struct numbering *numbering, uint64_t first, uint64_t second);

uint32_t numbering_hash(const char *text);

void numbering_release(struct numbering *numbering);
