#include "preload/backend/resolve.h"

#include <string.h>

#include "base/os.h"
#include "preload/backend/header.h"
#include "preload/state/tls.h"
#include "preload/hooks/new.h"
#include "preload/backend/patch_symbols.h"

struct backend backend;

/* An unknown allocator may build these from malloc and free, and so call us back. */
static struct {
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *base, size_t size);
	int (*posix_memalign)(void **base, size_t alignment, size_t size);
} other;

static void *other_calloc(size_t count, size_t size)
{
	struct caller_pause pause = caller_pause(CALLER_PASSING);
	void *base = other.calloc(count, size);

	caller_resume(pause);
	return base;
}

static void *other_realloc(void *base, size_t size)
{
	struct caller_pause pause = caller_pause(CALLER_PASSING);
	void *moved = other.realloc(base, size);

	caller_resume(pause);
	return moved;
}

static int other_posix_memalign(void **base, size_t alignment, size_t size)
{
	struct caller_pause pause = caller_pause(CALLER_PASSING);
	int error = other.posix_memalign(base, alignment, size);

	caller_resume(pause);
	return error;
}

static void wrap_other(void)
{
	other.calloc = backend.calloc;
	other.realloc = backend.realloc;
	other.posix_memalign = backend.posix_memalign;
	backend.calloc = other_calloc;
	backend.realloc = other_realloc;
	backend.posix_memalign = other_posix_memalign;
}

static void resolve_jemalloc(const struct link_map *map)
{
	backend.mallocx = module_address(map, "mallocx");
	backend.rallocx = module_address(map, "rallocx");
	backend.xallocx = module_address(map, "xallocx");
	backend.sallocx = module_address(map, "sallocx");
	backend.dallocx = module_address(map, "dallocx");
	backend.nallocx = module_address(map, "nallocx");
}

static enum backend_kind kind_of(const struct link_map *map)
{
	static const char *const others[] = { "free",		"calloc",   "realloc",
					      "posix_memalign", "memalign", "aligned_alloc" };

	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		if (module_defining(module_self()->l_next, others[i]) != map)
			return BACKEND_OTHER;
	if (map == backend.libc)
		return BACKEND_GLIBC;
	return module_symbol(map, "mallctl") && module_symbol(map, "sdallocx") ? BACKEND_JEMALLOC :
										 BACKEND_OTHER;
}

/* Tools that leave the heap alone, such as callgrind, load only valgrind's core. */
static const struct link_map *find_valgrind(void)
{
	const struct link_map *map = module_first();

	while (map &&
	       (!strstr(map->l_name, "/vgpreload_") || strstr(map->l_name, "/vgpreload_core")))
		map = map->l_next;
	return map;
}

void backend_resolve(void)
{
	const struct link_map *self = module_self();
	const struct link_map *first = module_defining(module_first(), "malloc");
	const struct link_map *next = module_defining(self->l_next, "malloc");

	backend.map = next ? next : first;
	backend.libc = module_defining(module_first(), "gnu_get_libc_version");
	os_read_clock = module_address(backend.libc, "clock_gettime");
	backend.ahead = first == self ? NULL : first;
	backend.program_free = module_address(module_defining(module_first(), "free"), "free");
	backend.program_realloc =
		module_address(module_defining(module_first(), "realloc"), "realloc");
	backend.valgrind = find_valgrind();
	backend.malloc = module_next("malloc");
	backend.calloc = module_next("calloc");
	backend.realloc = module_next("realloc");
	backend.free = module_next("free");
	backend.free_sized = (void *)backend.free;
	backend.posix_memalign = module_next("posix_memalign");
	backend.memalign = module_next("memalign");
	backend.aligned_alloc = module_next("aligned_alloc");
	backend.prctl = module_next("prctl");
	backend.syscall = module_next("syscall");
	backend.usable_size = module_address(backend.map, "malloc_usable_size");
	resolve_jemalloc(module_defining(self->l_next, "mallocx"));

	const struct link_map *in_use = backend.ahead ? backend.ahead : backend.map;
	enum backend_kind kind = kind_of(backend.map);

	backend.mallctl = module_address(in_use, "mallctl");
	module_of((uintptr_t)module_address(in_use, "malloc"), &backend.code);
	module_of(_r_debug.r_brk, &backend.loader);
	if (kind == BACKEND_JEMALLOC)
		backend.free_sized = module_address(backend.map, "sdallocx");
	if (kind == BACKEND_OTHER)
		wrap_other();
	backend.kind = kind;
	backend.fast_limit = kind == BACKEND_JEMALLOC ? PAGE_BYTES - HEADER_BYTES : MAX_BLOCK_BYTES;
	if (!backend.ahead && !operators_are_replaced())
		backend.new_fast_limit = backend.fast_limit;
	/* Another interposer may look the originals up later, and would be sent back to us. */
	if (!backend.ahead && kind != BACKEND_OTHER)
		redirect_allocators();
}
