#include "cli/symbols/name_flags.h"

static bool check_directory(const struct invocation *call, int flag)
{
	const char *value = call->values[flag];
	struct stat status;

	if (!value || (stat(value, &status) == 0 && S_ISDIR(status.st_mode)))
		return true;
	cli_misuse(call->command, "--%s: cannot reach a directory '%s'",
		   call->command->flags[flag].name, value);
	return false;
}

bool name_flags_read(const struct invocation *call, int first, struct name_request *request)
{
	const char *const *values = call->values + first;

	request->full_names = values[NAME_FLAG_FULL];
	request->search = (struct binary_search){ .root = values[NAME_FLAG_ROOT],
						  .debug_dir = values[NAME_FLAG_DEBUG_DIR],
						  .trust_files = values[NAME_FLAG_TRUST] };
	return check_directory(call, first + NAME_FLAG_ROOT) &&
	       check_directory(call, first + NAME_FLAG_DEBUG_DIR);
}
