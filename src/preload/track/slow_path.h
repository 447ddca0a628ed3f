/*
 * The slow path counts whatever the fast path and the bucket cache cannot. On the way out, it
 * serves the requests that are pending in the ledger (ledger/request.h).
 */
#pragma once

#include "preload/backend/header.h"

/* Returns the block's tag. */
uint64_t slow_path_alloc(uint64_t size, uintptr_t return_address);

/* For a block at which the sampler's countdown ran out. Returns its sample, or NULL. */
struct sample *slow_path_sample(uint64_t size, uintptr_t return_address);

/* Takes a copy of the block's header, which must be valid. */
void slow_path_free(struct header header);

/* Returns the new block's tag. */
uint64_t slow_path_realloc(uint64_t size, uintptr_t return_address, struct header old);

/* Makes the calling thread the block's owner, or if `claim` is false, leaves it without one. */
void slow_path_claim(struct header *header, bool claim);
