#include "preload/track/plugins.h"

#include "preload/backend/cxx_symbols.h"
#include "preload/backend/native_api.h"
#include "preload/backend/patch_symbols.h"
#include "preload/backend/table.h"

static bool has_withdrawn_operators;

static void inspect(const struct link_map *map, void *process)
{
	const char *native_api_symbol =
		backend.header_place == HEADER_AFTER ? native_api_used_by(map) : NULL;

	if (native_api_symbol)
		process_warn(
			process, "own names",
			"%s calls %s, which bypasses the headers of blocks, so the live figures and peaks may be too high",
			module_file_name(map->l_name), native_api_symbol);
	if (backend.host_lacks_cxx && !has_withdrawn_operators &&
	    cxx_plugin_has_own_operators(map)) {
		has_withdrawn_operators = true;
		patch_withdraw_operators();
	}
}

void plugins_inspect_new(struct process *process)
{
	if (loader_is_loading())
		patch_libc_symbols_if_needed(true);
	if (backend.host_lacks_cxx || backend.header_place == HEADER_AFTER)
		loader_visit_new_modules(inspect, process);
}
