/*
 * Allocators such as mimalloc and tcmalloc have names of their own, such as mi_free, that take
 * malloc's blocks and do not come through our hooks.
 */
#pragma once

#include "preload/sys/loader.h"

/* Whether the module is such an allocator. */
bool own_names_are_defined_by(const struct link_map *map);

/* One of those names that frees or resizes a block and that the module imports, or NULL. */
const char *own_names_used_by(const struct link_map *map);
