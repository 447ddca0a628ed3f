/* What a module's symbol table and debug information say about an address. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>

enum { MAX_INLINED = 64 };

/* A place in one function. The text lasts until the symbols are released. */
struct source_place {
	const char *symbol; /* mangled; NULL if nothing covers the address */
	const char *file;   /* NULL without debug information */
	int line;
};

struct symbols *symbols_index(Dwfl_Module *module);
void symbols_release(struct symbols *symbols);

/* Lists the inlined functions, innermost first, and then the real one. Returns at least 1. */
size_t symbols_find(struct symbols *symbols, uint64_t address,
		    struct source_place places[MAX_INLINED]);
