/*
 * The tag is the word in a block's header that says whose the block is:
 *
 *	bits 49 to 63	TAG_MAGIC
 *	bit 48		TAG_SPECIAL
 *	bits 32 to 47	the bucket's generation
 *	bits 22 to 31	how many forks lie between the last exec and the process that made the block
 *	bits 0 to 21	the bucket's ref
 *
 * The magic and the fork count are the process's tag bias, and the rest is an owner id.
 */
#pragma once

#include <stdbool.h>

#include "ledger/format.h"

/*
 * The magic alone marks a block that is not counted. The tag lies where glibc keeps a chunk's size,
 * which never has such high bits, so over glibc a foreign pointer is always told from ours.
 */
#define TAG_MAGIC UINT64_C(0xd69a000000000000)
#define TAG_MAGIC_MASK UINT64_C(0xfffe000000000000)
/*
 * Sends a block's free and realloc to the general paths in track/alloc.c. It is set if the block is
 * sampled, empty, large or the dynamic loader's, has mallocx flags, or has its header anywhere but
 * in the first 16 bytes of the backend's block.
 */
#define TAG_SPECIAL (UINT64_C(1) << 48)
#define TAG_FREED UINT64_C(0xffffffff9b3c5a71)

/* Takes the bias for a new ledger. Returns 0 if the fork count has run out. */
uint64_t tag_next_bias(void);

/* How many ledgers this process and those that it descends from have made since the last exec. */
uint64_t tag_ledgers_made(void);

/* Whether this process, or one that it descends from, can have made the tag. */
bool tag_may_be_ours(uint64_t tag);

/* A tag's owner id, or 0 for a block that is inherited or not counted. */
owner_id_t tag_owner_id(uint64_t tag_bias, uint64_t tag);

enum { TAG_ID_RANGE = LEDGER_MAX_BYTES / LEDGER_UNIT_BYTES };
enum { TAG_MAX_LEDGERS = (UINT64_C(1) << 32) / TAG_ID_RANGE };
