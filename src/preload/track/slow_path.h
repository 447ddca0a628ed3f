/* The slow path: counts whatever the fast paths cannot, and serves pending requests. */
#pragma once

#include "preload/backend/header.h"

/* Returns the block's tag. */
uint64_t slow_path_alloc(uint64_t size, uintptr_t return_address);

/* For a block that the sampler did not let pass. Returns its sample, or NULL. */
struct sample *slow_path_sample(uint64_t size, uintptr_t return_address);

/* Takes a copy of the block's header, which must be valid. */
void slow_path_free(struct header header);

/* Returns the new block's tag. */
uint64_t slow_path_realloc(uint64_t size, uintptr_t return_address, struct header old);

/* Changes the block's owner to the caller, or to nobody. */
void slow_path_claim(struct header *header, bool claim);
