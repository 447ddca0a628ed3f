/* What a module's symbols and debug information say about its variables and their types. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

/* Zeroed, it is not known. It lasts until its module is closed. */
struct data_type {
	Dwarf_Die die;
};

/*
 * A variable or, with debug information, the innermost of its members that a person would name:
 * neither an element of an array nor a private part of a standard container.
 */
struct variable {
	const char *name;
	const char *file; /* NULL if not known */
	int line;
	uint64_t start, end;
	uint64_t whole_start; /* of the variable that it is a member of */
	struct data_type type;
};

struct variables *variables_index(Dwfl_Module *module, bool with_debug_information);

/* NULL is allowed. */
void variables_release(struct variables *variables);

/* The address is the file's own, or an offset in the module's TLS. The name is in the arena. */
bool variables_find(struct variables *variables, uint64_t address, bool is_thread_local,
		    struct arena *arena, struct variable *found);

struct pointer_member {
	const char *name; /* as in "first.second"; NULL if the type has no members */
	struct data_type target;
	struct data_type container; /* known if the pointer is a private part of this member */
};

/* The pointer at this offset in a value of the type, or in an array of such values. */
struct pointer_member type_pointer_at(struct data_type type, uint64_t offset, struct arena *arena);

static inline bool type_is_known(struct data_type type)
{
	return type.die.addr;
}

/* Without default template arguments. NULL if the type is not known. */
const char *type_name(struct data_type type, struct arena *arena);

/* The same for the demangled name of a C++ type. It changes the text. */
void type_name_shorten(char *name);

/* 0 if it is not known. */
uint64_t type_bytes(struct data_type type);
