#include "preload/backend/patch_symbols.h"

#include "preload/backend/cxx_symbols.h"
#include "preload/backend/table.h"
#include "preload/sys/redirect.h"

static const char *const names[] = {
	"malloc",
	"calloc",
	"realloc",
	"free",
	"memalign",
	"posix_memalign",
	"aligned_alloc",
	"valloc",
	"pvalloc",
	"free_sized",
	"__libc_malloc",
	"free_aligned_sized",
	"__libc_calloc",
	"__libc_free",
	"__libc_realloc",
	"__libc_memalign",
	"__libc_valloc",
	"__libc_pvalloc",
	"mallocx",
	"rallocx",
	"malloc_usable_size",
	"xallocx",
	"sallocx",
	"dallocx",
	"sdallocx",
	"nallocx",
};

static void patch(const struct link_map *map, bool with_allocator)
{
	const char *chosen[ARRAY_LENGTH(names) + CXX_OPERATOR_COUNT + 2];
	size_t count = 0;

	for (size_t i = 0; with_allocator && map != loader_own_module() && i < ARRAY_LENGTH(names);
	     i++)
		chosen[count++] = names[i];
	for (int i = 0; with_allocator && map != backend.libc && i < CXX_OPERATOR_COUNT; i++)
		chosen[count++] = cxx_operator_names[i];
	/*
	 * These two install seccomp filters. They are patched only if nothing else interposes them,
	 * since an interposer that looked up the original would get our hook and loop.
	 */
	if ((void *)backend.prctl == loader_address(map, "prctl"))
		chosen[count++] = "prctl";
	if ((void *)backend.syscall == loader_address(map, "syscall"))
		chosen[count++] = "syscall";
	redirect_symbols(map, chosen, count);
}

/* Each page that is written costs a fault, which would be much of a small program's start. */
void patch_libc_symbols_if_needed(bool is_loading)
{
	static _Atomic bool is_done;
	/* Another interposer may look the originals up later, and would loop if it got ours. */
	bool with_allocator = !backend.ahead && backend.kind != BACKEND_OTHER;

	if (is_done || loader_is_attached() ||
	    !(is_loading || loader_any_imports(loader_is_look_up, NULL)) ||
	    atomic_exchange(&is_done, true))
		return;
	/* Without headers, libc's allocator can stay apart from the one that replaces it. */
	patch(backend.libc, with_allocator && (!backend.is_light || backend.map == backend.libc));
	if (with_allocator && backend.map != backend.libc)
		patch(backend.map, true);
}

void patch_withdraw_operators(void)
{
	patch(loader_own_module(), true);
}
