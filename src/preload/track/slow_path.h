/*
 * The slow path counts whatever the fast path and the bucket cache cannot. On the way out, it
 * serves the requests that are pending in the ledger (ledger/request.h).
 */
#pragma once

#include "count/count.h"
#include "preload/backend/header.h"

struct new_block {
	const void *block;
	uint64_t size;
	uintptr_t return_address;
	const struct header *old; /* for a realloc, a copy of the old block's */
	bool ends_countdown;	  /* so it may be sampled */
};

/* Samples the block if that is due, and counts it. Returns its tag, and the low bits of its size.
 */
struct header slow_path_alloc(const struct new_block *new);

void slow_path_free(uint64_t tag, amount block);

/* Leaves MODE_COUNTING, and does the work that is due. `bucket` is the one that has changed, or 0.
 */
void slow_path_leave(struct actor actor, ref bucket, bool may_serve_requests);

/* Serving a request calls the allocator and the loader, so it must not happen in a call from them.
 */
bool slow_path_may_serve_requests(uintptr_t return_address);

/* Makes the calling thread the block's owner, or if `claim` is false, leaves it without one. */
void slow_path_claim(struct header *header, bool claim);
