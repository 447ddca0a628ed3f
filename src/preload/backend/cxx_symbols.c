#include "preload/backend/cxx_symbols.h"

#include <string.h>

#include "preload/sys/loader.h"

/* clang-format off */
#define AS_NAME(name, parameters, arguments, alignment) #name,
const char *const cxx_operator_names[CXX_OPERATOR_COUNT] = { ALL_FORMS(AS_NAME, AS_NAME) };
/* clang-format on */

static bool defines_an_operator(const struct link_map *map)
{
	for (int i = 0; i < CXX_OPERATOR_COUNT; i++)
		if (loader_symbol(map, cxx_operator_names[i]))
			return true;
	return false;
}

const struct link_map *cxx_first_definer(void)
{
	const struct link_map *self = loader_own_module(), *map = loader_first_module();

	while (map && (map == self || !defines_an_operator(map)))
		map = map->l_next;
	return map;
}

bool cxx_operators_are_replaced(const struct link_map *definer)
{
	const struct link_map *self = loader_own_module();

	for (const struct link_map *map = definer; map; map = map->l_next)
		if (map == self)
			return true;
	return definer && !loader_symbol(definer, "malloc") &&
	       !loader_symbol(definer, "_ZSt15get_new_handlerv");
}

bool cxx_plugin_has_own_operators(const struct link_map *map)
{
	const char *file = module_file_name(map->l_name);
	bool is_runtime = !strncmp(file, "libstdc++.so", strlen("libstdc++.so")) ||
			  !strncmp(file, "libc++", strlen("libc++"));

	return !is_runtime && map != loader_own_module() && defines_an_operator(map);
}
