/*
 * The hooks for C++'s operator new and delete. Without them, every block would be charged to
 * libstdc++, and jemalloc's own operators would bypass us.
 *
 * Two cases go to the C++ runtime's operator, which reaches us again through malloc. One is a
 * failed allocation, which needs the new-handler and an exception. The other is a program that has
 * replaced some of the operators, which the remaining ones must then call.
 */
#include <stdlib.h>

#include "preload/backend/cxx_symbols.h"
#include "preload/track/alloc.h"

static bool is_replaced(void)
{
	backend_ensure();
	return backend.new_is_replaced;
}

/*
 * The C++ runtime's operator of this name, or NULL. It is cached only if the program has replaced
 * some operators. Otherwise it is rarely needed, and may be in a plugin that is unloaded later.
 */
static void *runtime_form(const char *name, void *_Atomic *known)
{
	void *form = *known ? *known : loader_next_locked(name);

	if (is_replaced())
		*known = form;
	return form;
}

static NOINLINE void *new_by_general_path(size_t size, size_t alignment, uintptr_t return_address)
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
			return blocks_tag(block, size, RETURN_ADDRESS);          \
		if (!(alignment) && backend.is_light && backend.new_is_ours &&   \
		    light_skips(size) && (block = backend.malloc(size)))         \
			return block;                                            \
		block = new_by_general_path(size, alignment, RETURN_ADDRESS);    \
		if (block)                                                       \
			return block;                                            \
		__typeof__(&(name)) form = runtime_form(#name, &known);          \
                                                                                 \
		if (!form)                                                       \
			abort();                                                 \
		return form arguments;                                           \
	}

#define DEFINE_DELETE(name, parameters, arguments, alignment)               \
	static NOINLINE void forward_##name parameters                      \
	{                                                                   \
		static void *_Atomic known;                                 \
		__typeof__(&forward_##name) form =                          \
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
		if (likely(backend.new_is_ours))                            \
			free(block);                                        \
		else                                                        \
			forward_##name arguments;                           \
	}

ALL_FORMS(DEFINE_NEW, DEFINE_DELETE)
