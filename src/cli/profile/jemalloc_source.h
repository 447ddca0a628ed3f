/* The stacks of a jemalloc heap profile, without the allocator's own frames. */
#pragma once

#include "cli/profile/named.h"
#include "cli/profile/place.h"

/* Returns false after telling the user why. */
bool jemalloc_source_add(struct named_profile *profile, const struct profile_place *place);
