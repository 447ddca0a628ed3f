/*
 * Wrapping new names the real caller, not libstdc++, and keeps jemalloc's own forms from passing us
 * by. Two cases go to the C++ runtime, which reaches us again through malloc: a failure, which
 * needs the new-handler and an exception, and a program that has replaced some forms, which the
 * others must then call.
 */
#include <stdlib.h>

#include "preload/backend/cxx_symbols.h"
#include "preload/track/alloc.h"

static bool is_replaced(void)
{
	backend_ensure();
	return backend.new_is_replaced;
}

/* The C++ runtime's form, or NULL. Only a replacement is worth remembering: a plugin may go. */
static void *runtime_form(const char *name, void *_Atomic *known)
{
	void *form = *known ? *known : loader_next_locked(name);

	if (is_replaced())
		*known = form;
	return form;
}

static NOINLINE void *new_generally(size_t size, size_t alignment, uintptr_t return_address)
{
	if (is_replaced() || alignment & (alignment - 1))
		return NULL;
	if (!alignment)
		return alloc_other_size(size, false, return_address);
	return alloc_block((struct alloc_request){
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
			return alloc_tag(block, size, RETURN_ADDRESS);           \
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
