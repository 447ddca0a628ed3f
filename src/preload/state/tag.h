/* Makes and checks the tags of this process. See ledger/block_header.h. */
#pragma once

#include <stdbool.h>

#include "ledger/block_header.h"

extern struct block_guide block_guide __attribute__((visibility("hidden")));

/* Takes the bias for a new ledger. Returns 0 if the fork count has run out. */
uint64_t tag_next_bias(void);

/* How many ledgers this process and those that it descends from have made since the last exec. */
uint64_t tag_ledgers_made(void);

/* Whether this process, or one that it descends from, can have made the tag. */
bool tag_may_be_ours(uint64_t tag);

/* A tag's owner id, or 0 for a block that is inherited or not counted. */
owner_id_t tag_owner_id(uint64_t tag_bias, uint64_t tag);
