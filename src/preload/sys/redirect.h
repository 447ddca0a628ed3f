/*
 * Sends the calls of a function to a hook. No module may be loaded or unloaded meanwhile.
 * loader_address still gives the function itself.
 */
#pragma once

#include "preload/sys/loader.h"

/*
 * Notes a function for redirect_to_hooks, or after an attach as a detour, if `map` defines it. The
 * name and module must last.
 */
void redirect_add(const struct link_map *map, const char *name, void *hook);

void redirect_to_hooks(void);

/*
 * Changes only the symbols that `map` defines, for good, to this library's of the same names. If
 * `map` is this library, it hides them. It may be called at any time.
 */
void redirect_symbols(const struct link_map *map, const char *const *names, size_t count);
