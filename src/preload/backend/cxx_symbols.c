#include "preload/backend/cxx_symbols.h"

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

bool cxx_operators_are_replaced(void)
{
	const struct link_map *self = loader_own_module();
	bool is_before_us = true;

	for (const struct link_map *map = loader_first_module(); map; map = map->l_next) {
		if (map == self)
			is_before_us = false;
		else if (defines_an_operator(map))
			return is_before_us || (!loader_symbol(map, "malloc") &&
						!loader_symbol(map, "_ZSt15get_new_handlerv"));
	}
	return false;
}
