#include "preload/hooks/attach_choice.h"

#include <string.h>

#include "base/texts.h"
#include "preload/backend/cxx_symbols.h"
#include "preload/backend/native_api.h"
#include "preload/backend/table.h"
#include "preload/sys/detours.h"

static bool misses_operators;

#define STARTS_WITH_ANY(name, ...) starts_with_any(name, (const char *const[]){ __VA_ARGS__, NULL })

static bool starts_with_any(const char *name, const char *const *starts)
{
	while (*starts && !starts_with(name, *starts))
		starts++;
	return *starts;
}

/* A module after libc may have been loaded by dlopen, for itself alone, and may go again. */
static const struct link_map *definer_from(const struct link_map *map, const char *name)
{
	while (map && !loader_symbol(map, name))
		map = map == backend.libc ? NULL : map->l_next;
	return map;
}

/*
 * Our operators stand in for these, and blocks from before the attach reach them too. So these must
 * do what malloc and free do. The C++ runtime's call those that the program has replaced.
 */
static bool has_plain_operators(const struct link_map *map)
{
	if (map == backend.map &&
	    (backend.kind == BACKEND_JEMALLOC || native_api_is_defined_by(map)))
		return true;
	misses_operators |= loader_symbol(map, "malloc") != NULL;
	return map == cxx_first_definer() && !cxx_plugin_has_own_operators(map);
}

static const struct link_map *module_to_hook(const char *name)
{
	const struct link_map *map = definer_from(loader_first_module(), name);

	/* The program may have seen its signal handlers, so we cannot stand in for a default. */
	if (!map || strstr(name, "signal") || STARTS_WITH_ANY(name, "sigaction"))
		return NULL;
	/* These are aliases, or have nothing to do in light mode. */
	if (STARTS_WITH_ANY(name, "__libc_", "__lsan_", "malloc_usable", "sallocx", "nallocx"))
		return NULL;
	/* Where the allocator lacks these, libc's serve a heap that is not the program's. */
	if (STARTS_WITH_ANY(name, "valloc", "pvalloc", "cfree"))
		return map == backend.map ? map : NULL;
	/* Another module may use these names for its own ends. We must see every seccomp filter. */
	if (STARTS_WITH_ANY(name, "daemon", "brk", "setresuid"))
		return map == backend.libc ? map : NULL;
	if (STARTS_WITH_ANY(name, "prctl", "syscall"))
		return backend.libc;
	return !starts_with(name, "_Z") || has_plain_operators(map) ? map : NULL;
}

static void add(const char *name)
{
	const struct link_map *map = module_to_hook(name);

	if (map)
		detours_add(map, name, loader_address(loader_own_module(), name));
}

/* A hook leads to a wrapper, and that to a later definition, which may be hooked as an alias. */
static void remove_wrapped(const char *name)
{
	const struct link_map *map = module_to_hook(name);

	while (map && map != backend.libc && (map = definer_from(map->l_next, name)))
		detours_remove((uintptr_t)loader_address(map, name));
}

void attach_choose_exports(void)
{
	loader_visit_own_exports(add);
	loader_visit_own_exports(remove_wrapped);
}

bool attach_misses_operators(void)
{
	return misses_operators;
}
