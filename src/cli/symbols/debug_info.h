/* What a module's symbol table and debug information say about an address. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>

#include "report/frame.h"

enum { MAX_INLINED = 64 };

/* The section of that name, if the file has its contents; or NULL. */
Elf_Scn *debug_info_section(Elf *elf, const char *name);

/* The find_debuginfo of a session that only unwinds, and so needs no debug file. */
__typeof__(dwfl_standard_find_debuginfo) debug_info_find_none;

/* `has_debug_info` is read after the debug file has been looked for. */
struct symbols *symbols_index(Dwfl_Module *module, const bool *has_debug_info);
const char *symbols_fault(const struct symbols *symbols);
void symbols_release(struct symbols *symbols);

/*
 * Lists the inlined functions, innermost first, and then the real one. Returns at least 1. It sets
 * only their symbol, file, line and lacks_file, whose text lasts until the symbols are released.
 */
size_t symbols_find(struct symbols *symbols, uint64_t address, struct frame places[MAX_INLINED]);
