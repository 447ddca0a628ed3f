/*
 * The part of the ledger's header that is about its file. The program writes it before the magic.
 * In format 1, and for a ledger that is in HEAPLEDGER_DIR on tmpfs or ext4, it is all zero.
 */
#pragma once

#include <stdint.h>

struct store_fields {
	uint64_t lock_key;     /* on overlayfs: see store/lock_file.h */
	uint64_t directory_id; /* of HEAPLEDGER_DIR, if the ledger or its lock is elsewhere */
	uint64_t spare;
};

_Static_assert(sizeof(struct store_fields) == 24, "the format is fixed");
