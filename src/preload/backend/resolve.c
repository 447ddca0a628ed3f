#include "preload/backend/resolve.h"

#include <string.h>

#include "base/os.h"
#include "preload/backend/cxx_symbols.h"
#include "preload/backend/header.h"
#include "preload/backend/native_api.h"
#include "preload/backend/patch_symbols.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"

/*
 * An allocator may build these from malloc and free. An unknown one then calls us back, and so does
 * any after an attach.
 */
static struct {
	void *(*malloc)(size_t size);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *base, size_t size);
	int (*posix_memalign)(void **base, size_t alignment, size_t size);
	size_t (*usable_size)(void *base);
} other;

static void *other_malloc(size_t size)
{
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	void *base = other.malloc(size);

	tls_resume(pause);
	return base;
}

static void *other_calloc(size_t count, size_t size)
{
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	void *base = other.calloc(count, size);

	tls_resume(pause);
	return base;
}

static void *other_realloc(void *base, size_t size)
{
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	void *moved = other.realloc(base, size);

	tls_resume(pause);
	return moved;
}

static int other_posix_memalign(void **base, size_t alignment, size_t size)
{
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	int error = other.posix_memalign(base, alignment, size);

	tls_resume(pause);
	return error;
}

static size_t other_usable_size(void *base)
{
	struct tls_pause pause = tls_pause(MODE_IN_BACKEND);
	size_t bytes = other.usable_size(base);

	tls_resume(pause);
	return bytes;
}

static void wrap_other(bool with_malloc)
{
	other.malloc = backend.malloc;
	if (with_malloc)
		backend.malloc = other_malloc;
	other.calloc = backend.calloc;
	other.realloc = backend.realloc;
	other.posix_memalign = backend.posix_memalign;
	other.usable_size = backend.usable_size;
	if (backend.usable_size)
		backend.usable_size = other_usable_size;
	backend.calloc = other_calloc;
	backend.realloc = other_realloc;
	backend.posix_memalign = other_posix_memalign;
}

static void resolve_jemalloc(const struct link_map *map)
{
	backend.mallocx = loader_address(map, "mallocx");
	backend.rallocx = loader_address(map, "rallocx");
	backend.xallocx = loader_address(map, "xallocx");
	backend.sallocx = loader_address(map, "sallocx");
	backend.dallocx = loader_address(map, "dallocx");
	backend.nallocx = loader_address(map, "nallocx");
}

static enum backend_kind kind_of(const struct link_map *map, const struct link_map *rest)
{
	static const char *const others[] = { "free",		"calloc",   "realloc",
					      "posix_memalign", "memalign", "aligned_alloc" };

	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		if (loader_module_defining(rest, others[i]) != map)
			return BACKEND_OTHER;
	if (map == backend.libc)
		return BACKEND_GLIBC;
	return loader_symbol(map, "mallctl") && loader_symbol(map, "sdallocx") ? BACKEND_JEMALLOC :
										 BACKEND_OTHER;
}

/* Tools that leave the heap alone, such as callgrind, load only valgrind's core. */
static const struct link_map *find_valgrind(void)
{
	const struct link_map *map = loader_first_module();

	while (map &&
	       (!strstr(map->l_name, "/vgpreload_") || strstr(map->l_name, "/vgpreload_core")))
		map = map->l_next;
	return map;
}

/* With the header after the block, any of the allocator's own functions can take the block. */
static void choose_header_place(void)
{
	if (!backend.usable_size || !native_api_is_defined_by(backend.map))
		return;
	backend.header_place = HEADER_AFTER;
	for (const struct link_map *map = loader_first_module(); map; map = map->l_next) {
		backend.native_api_symbol = native_api_used_by(map);
		if (backend.native_api_symbol) {
			backend.native_api_user = map;
			backend.header_place = HEADER_NOWHERE;
			return;
		}
	}
}

/* After an attach, any definition of the name leads to our hook. */
static void *program_function(const char *name)
{
	return loader_address(loader_is_attached() ?
				      loader_own_module() :
				      loader_module_defining(loader_first_module(), name),
			      name);
}

/* An attach hooks libc's own definition, which comes after any wrapper. */
static void *system_function(const char *name)
{
	return loader_is_attached() ? loader_address(backend.libc, name) : loader_next(name);
}

void backend_resolve(void)
{
	const struct link_map *self = loader_own_module();
	const struct link_map *first = loader_module_defining(loader_first_module(), "malloc");
	const struct link_map *rest = loader_is_attached() ? first : self->l_next;
	const struct link_map *next = loader_module_defining(rest, "malloc");

	loader_start();
	config_ensure();
	if (!loader_is_attached() || os_thread_id() == os_call(SYS_getpid))
		tls_note_first_thread();
	backend.map = next ? next : first;
	backend.libc = loader_module_defining(loader_first_module(), "gnu_get_libc_version");
	os_read_clock = loader_address(backend.libc, "clock_gettime");
	backend.ahead = first == self || first == rest ? NULL : first;
	backend.program_free = program_function("free");
	backend.program_realloc = program_function("realloc");
	backend.valgrind = find_valgrind();
	backend.malloc = loader_next("malloc");
	backend.calloc = loader_next("calloc");
	backend.realloc = loader_next("realloc");
	backend.free = loader_next("free");
	backend.free_sized = (void *)backend.free;
	backend.posix_memalign = loader_next("posix_memalign");
	backend.memalign = loader_next("memalign");
	backend.aligned_alloc = loader_next("aligned_alloc");
	backend.prctl = system_function("prctl");
	backend.syscall = system_function("syscall");
	backend.usable_size = loader_address(backend.map, "malloc_usable_size");
	const struct link_map *jemalloc = loader_module_defining(rest, "mallocx");

	resolve_jemalloc(jemalloc == self ? NULL : jemalloc);

	const struct link_map *in_use = backend.ahead ? backend.ahead : backend.map;
	enum backend_kind kind = kind_of(backend.map, rest);

	backend.mallctl = loader_address(in_use, "mallctl");
	loader_find_module((uintptr_t)in_use->l_ld, &backend.code);

	if (kind == BACKEND_JEMALLOC)
		backend.free_sized = loader_address(backend.map, "sdallocx");
	if (kind == BACKEND_OTHER || loader_is_attached())
		wrap_other(kind == BACKEND_OTHER && loader_is_attached());
	backend.is_light = config.options.is_light;
	/* With no header to tell a size, the answer is the one that the program would get. */
	if (backend.is_light && !backend.usable_size)
		backend.usable_size = loader_next("malloc_usable_size");
	if (backend.is_light)
		backend.header_place = HEADER_NOWHERE;
	else if (kind == BACKEND_OTHER)
		choose_header_place();
	backend.kind = kind;
	block_guide.backend_kind = kind;
	block_guide.header_place = backend.header_place;
	if (!backend.is_light)
		backend.side_table_mask =
			(kind == BACKEND_JEMALLOC ? SIDE_TABLE_UNIT_BYTES : PAGE_BYTES) -
			HEADER_BYTES;
	if (backend.header_place == HEADER_BEFORE)
		backend.fast_limit = kind == BACKEND_JEMALLOC ?
					     SIDE_TABLE_UNIT_BYTES - HEADER_BYTES :
					     LARGE_BLOCK_BYTES - 1;
	const struct link_map *definer = cxx_first_definer();

	backend.host_lacks_cxx = !definer;
	/* An attach hooks no operator that is replaced. */
	backend.new_is_replaced =
		!loader_is_attached() && (backend.ahead || cxx_operators_are_replaced(definer));
	backend.new_is_ours = !backend.new_is_replaced;
	if (!backend.new_is_replaced)
		backend.new_fast_limit = backend.fast_limit;
	patch_libc_symbols_if_needed(false);
}
