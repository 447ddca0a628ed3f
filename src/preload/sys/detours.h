/*
 * The functions that an attach hooks. The command writes a jump over the entry of each, so their
 * addresses stay the same, wherever the program has kept them.
 */
#pragma once

#include "base/attach_format.h"
#include "preload/sys/loader.h"

/* Notes a function, if `map` defines it. Of several names for one, the shortest has its way. */
void detours_add(const struct link_map *map, const char *name, void *hook);
void detours_remove(uintptr_t entry);

/* Tells the command where the list is. */
void detours_describe(struct attach_request *request);

/* From now on, loader_address gives the trampolines, which the command has made. */
void detours_use_trampolines(void);

/* Whether the address is in code that the command has made. */
bool detours_hold(uintptr_t address);
