/*
 * Allocators such as mimalloc and tcmalloc have names of their own, such as mi_free, that take
 * malloc's blocks and do not come through our hooks.
 */
#pragma once

#include "preload/sys/loader.h"

/* Whether the module is such an allocator. */
bool native_api_is_defined_by(const struct link_map *map);

/*
 * Returns one of those names that the module imports, and that frees or resizes a block or offers
 * the header's bytes to the program. Returns NULL if there is none.
 */
const char *native_api_used_by(const struct link_map *map);
