#include "preload/backend/native_api.h"

#include <string.h>

#include "base/compiler.h"
#include "preload/backend/table.h"

static const struct {
	const char *prefix, *free;
} allocators[] = {
	{ "mi_", "mi_free" },
	{ "tc_", "tc_free" },
	{ "scalable_", "scalable_free" },
	{ "sn_", "sn_free" },
};

bool native_api_is_defined_by(const struct link_map *map)
{
	for (size_t i = 0; i < ARRAY_LENGTH(allocators); i++)
		if (loader_symbol(map, allocators[i].free))
			return true;
	return false;
}

static bool bypasses_header(const char *name)
{
	static const char *const verbs[] = { "free",	  "delete", "realloc",	   "recalloc",
					     "rezalloc",  "expand", "usable_size", "malloc_size",
					     "good_size", "nallocx" };

	if (strstr(name, "GetAllocatedSize") || strstr(name, "GetEstimatedAllocatedSize"))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(allocators); i++) {
		if (strncmp(name, allocators[i].prefix, strlen(allocators[i].prefix)) != 0)
			continue;
		for (size_t k = 0; k < ARRAY_LENGTH(verbs); k++)
			if (strstr(name, verbs[k]))
				return loader_symbol(backend.map, name);
	}
	return false;
}

const char *native_api_used_by(const struct link_map *map)
{
	return loader_find_import(map, bypasses_header);
}
