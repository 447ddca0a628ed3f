/*
 * Wrapping new names the real caller, not libstdc++, and keeps jemalloc's own forms from passing us
 * by. Two cases go to the C++ runtime, which reaches us again through malloc: a failure, which
 * needs the new-handler and an exception, and a program that has replaced some forms, which the
 * others must then call.
 */
#include "preload/hooks/new.h"

#include <stdlib.h>

#include "preload/track/alloc.h"

/* name, the parameters after the first, the same as arguments, and the alignment */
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

#define AS_NAME(name, parameters, arguments, alignment) #name,
const char *const operator_names[OPERATOR_COUNT] = { ALL_FORMS(AS_NAME, AS_NAME) };
/* clang-format on */

static bool defines_an_operator(const struct link_map *map)
{
	for (int i = 0; i < OPERATOR_COUNT; i++)
		if (module_symbol(map, operator_names[i]))
			return true;
	return false;
}

bool operators_are_replaced(void)
{
	const struct link_map *self = module_self();
	bool is_before_us = true;

	for (const struct link_map *map = module_first(); map; map = map->l_next) {
		if (map == self)
			is_before_us = false;
		else if (defines_an_operator(map))
			return is_before_us || (!module_symbol(map, "malloc") &&
						!module_symbol(map, "_ZSt15get_new_handlerv"));
	}
	return false;
}

static bool is_replaced(void)
{
	backend_ensure();
	return !backend.new_fast_limit;
}

/* The C++ runtime's form, or NULL. Only a replacement is worth remembering: a plugin may go. */
static void *runtime_form(const char *name, void *_Atomic *known)
{
	void *form = *known ? *known : module_next_locked(name);

	if (is_replaced())
		*known = form;
	return form;
}

static NOINLINE void *new_generally(size_t size, size_t alignment, uintptr_t return_address)
{
	if (is_replaced() || alignment & (alignment - 1))
		return NULL;
	return heap_alloc((struct heap_order){
		.size = size, .alignment = alignment, .return_address = return_address });
}

#define DEFINE_NEW(name, parameters, arguments, alignment)                       \
	void *name parameters;                                                   \
	EXPORT void *name parameters                                             \
	{                                                                        \
		static void *_Atomic known;                                      \
		void *block;                                                     \
                                                                                 \
		if (likely(!(alignment) && size - 1 < backend.new_fast_limit) && \
		    likely(block = backend.malloc(size + HEADER_BYTES)))         \
			return heap_tag(block, size, RETURN_ADDRESS);            \
		block = new_generally(size, alignment, RETURN_ADDRESS);          \
		if (block)                                                       \
			return block;                                            \
		__typeof__(&(name)) form = runtime_form(#name, &known);          \
                                                                                 \
		if (!form)                                                       \
			abort();                                                 \
		return form arguments;                                           \
	}

#define DEFINE_DELETE(name, parameters, arguments, alignment)               \
	static NOINLINE void pass_##name parameters                         \
	{                                                                   \
		static void *_Atomic known;                                 \
		__typeof__(&pass_##name) form =                             \
			is_replaced() ? runtime_form(#name, &known) : NULL; \
                                                                            \
		if (form)                                                   \
			form arguments;                                     \
		else                                                        \
			free(block);                                        \
	}                                                                   \
	void name parameters;                                               \
	EXPORT void name parameters                                         \
	{                                                                   \
		if (likely(backend.new_fast_limit))                         \
			free(block);                                        \
		else                                                        \
			pass_##name arguments;                              \
	}

ALL_FORMS(DEFINE_NEW, DEFINE_DELETE)
