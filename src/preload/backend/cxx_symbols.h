/* C++'s operator new and delete, in all twenty forms. */
#pragma once

#include <link.h>
#include <stdbool.h>

enum { CXX_OPERATOR_COUNT = 20 };

extern const char *const cxx_operator_names[CXX_OPERATOR_COUNT];

/* The first module but ours that defines one of them, or NULL. */
const struct link_map *cxx_first_definer(void);

/* Whether that module comes before ours, or is neither the C++ runtime nor an allocator. */
bool cxx_operators_are_replaced(const struct link_map *definer);

/* The same question for a module that dlopen has loaded. */
bool cxx_plugin_has_own_operators(const struct link_map *map);

/* Each FORM gets the mangled name, the parameter list, the argument list and the alignment. */
/* clang-format off */
#define ALIGNED size_t alignment
#define NOTHROW const void *nothrow
#define NEW_FORMS(FORM, prefix) \
	FORM(prefix, (size_t size), (size), 0) \
	FORM(prefix##RKSt9nothrow_t, (size_t size, NOTHROW), (size, nothrow), 0) \
	FORM(prefix##St11align_val_t, (size_t size, ALIGNED), (size, alignment), alignment) \
	FORM(prefix##St11align_val_tRKSt9nothrow_t, (size_t size, ALIGNED, NOTHROW), \
	     (size, alignment, nothrow), alignment)
#define DELETE_FORMS(FORM, prefix) \
	FORM(prefix, (void *block), (block), 0) \
	FORM(prefix##m, (void *block, size_t size), (block, size), 0) \
	FORM(prefix##RKSt9nothrow_t, (void *block, NOTHROW), (block, nothrow), 0) \
	FORM(prefix##St11align_val_t, (void *block, ALIGNED), (block, alignment), 0) \
	FORM(prefix##mSt11align_val_t, (void *block, size_t size, ALIGNED), \
	     (block, size, alignment), 0) \
	FORM(prefix##St11align_val_tRKSt9nothrow_t, (void *block, ALIGNED, NOTHROW), \
	     (block, alignment, nothrow), 0)
#define ALL_FORMS(NEW, DELETE) \
	NEW_FORMS(NEW, _Znwm) NEW_FORMS(NEW, _Znam) \
	DELETE_FORMS(DELETE, _ZdlPv) DELETE_FORMS(DELETE, _ZdaPv)

/* clang-format on */
