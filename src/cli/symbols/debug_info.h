/* What a module's symbol table and debug information say about an address. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>

#include "report/frame.h"

enum { MAX_INLINED = 64 };

struct symbols *symbols_index(Dwfl_Module *module);
void symbols_release(struct symbols *symbols);

/*
 * Lists the inlined functions, innermost first, and then the real one. Returns at least 1. It sets
 * only their symbol, file and line, whose text lasts until the symbols are released.
 */
size_t symbols_find(struct symbols *symbols, uint64_t address, struct frame places[MAX_INLINED]);
