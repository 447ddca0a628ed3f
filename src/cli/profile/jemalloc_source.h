/* The stacks of a jemalloc heap profile, without the allocator's own frames. */
#pragma once

#include "cli/profile/place.h"
#include "cli/profile/profile.h"

/* Returns false after telling the user why. */
bool jemalloc_source_add(struct profile *profile, const struct profile_place *place);
