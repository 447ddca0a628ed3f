#include "preload/track/native_calls.h"

#include <string.h>

#include "preload/backend/native_api.h"
#include "preload/sys/redirect.h"
#include "preload/track/light.h"

typedef void *native_fn(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

/* Each has its name, the block that it frees or 0, and the size that it allocates. */
/* clang-format off */
#define NATIVE_CALLS(CALL) \
	CALL(mi_malloc, 0, a) CALL(mi_zalloc, 0, a) CALL(mi_malloc_small, 0, a) CALL(mi_zalloc_small, 0, a) \
	CALL(mi_calloc, 0, a * b) CALL(mi_mallocn, 0, a * b) CALL(mi_malloc_aligned, 0, a) \
	CALL(mi_zalloc_aligned, 0, a) CALL(mi_calloc_aligned, 0, a * b) CALL(mi_realloc, a, b) \
	CALL(mi_rezalloc, a, b) CALL(mi_reallocn, a, b * c) CALL(mi_recalloc, a, b * c) \
	CALL(mi_realloc_aligned, a, b) CALL(mi_free, a, 0) CALL(mi_cfree, a, 0) CALL(mi_free_size, a, 0) \
	CALL(mi_free_aligned, a, 0) CALL(mi_free_size_aligned, a, 0) CALL(tc_malloc, 0, a) \
	CALL(tc_calloc, 0, a * b) CALL(tc_memalign, 0, b) CALL(tc_realloc, a, b) CALL(tc_free, a, 0) \
	CALL(tc_cfree, a, 0) CALL(tc_free_sized, a, 0) CALL(tc_delete, a, 0) CALL(tc_deletearray, a, 0) \
	CALL(tc_delete_sized, a, 0) CALL(tc_deletearray_sized, a, 0)

/* These functions call each other, and only the outermost call may count. */
static ALWAYS_INLINE void *pass_on(native_fn *function, uintptr_t old, size_t size, const uintptr_t arguments[4])
{
	struct leaving leaving = light_take_out((const void *)old);
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	void *block = function(arguments[0], arguments[1], arguments[2], arguments[3]);

	tls_resume(pause);
	if (size)
		light_note(SAMPLED_LIGHT, block, size, RETURN_ADDRESS);
	if (size && !block)
		light_put_back(leaving);
	else if (leaving.sample)
		light_release(leaving);
	return block;
}

#define DEFINE_HOOK(name, old, size) \
	static native_fn *next_##name; \
	static void *hook_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) \
	{ \
		return pass_on(next_##name, old, size, (uintptr_t[]){ a, b, c, d }); \
	}
NATIVE_CALLS(DEFINE_HOOK)
DEFINE_HOOK(malloc, 0, 0)

#define AS_ROW(name, old, size) { #name, hook_##name, &next_##name },
static const struct native_call {
	char name[24];
	native_fn *hook, **next;
} calls[] = { NATIVE_CALLS(AS_ROW) };
/* clang-format on */

static bool is_native(const char *name)
{
	for (size_t i = 0; name[0] && name[1] && name[2] == '_' && i < ARRAY_LENGTH(calls); i++)
		if (!strcmp(name, calls[i].name))
			return true;
	return false;
}

bool native_calls_redirect(void)
{
	/* A detour cannot be added later, when a module that needs it is loaded. */
	if ((void *)backend.malloc == (void *)hook_malloc || backend.kind != BACKEND_OTHER ||
	    !(loader_is_attached() ? native_api_is_defined_by(backend.map) :
				     loader_any_imports(is_native, backend.map)))
		return false;
	next_malloc = (native_fn *)(void *)backend.malloc;
	backend.malloc = (void *)hook_malloc;
	for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
		*calls[i].next = loader_address(backend.map, calls[i].name);
		redirect_add(backend.map, calls[i].name, calls[i].hook);
	}
	return true;
}
