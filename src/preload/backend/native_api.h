/*
 * Allocators such as mimalloc and tcmalloc have a native API, such as mi_free, that accepts
 * malloc's blocks and bypasses our hooks.
 */
#pragma once

#include "preload/sys/loader.h"

/* Whether the module is such an allocator. */
bool native_api_is_defined_by(const struct link_map *map);

/*
 * Returns a function of that API which the module imports, and which frees or resizes a block or
 * would report the header's bytes as usable. Returns NULL if there is none.
 */
const char *native_api_used_by(const struct link_map *map);
