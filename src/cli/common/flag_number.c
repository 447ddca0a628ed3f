#include "cli/common/flag_number.h"

#include <stdlib.h>

bool flag_number(const struct invocation *call, int position, long least, long most, long *number)
{
	const char *text = call->values[position];
	char *end;

	if (!text)
		return true;
	*number = strtol(text, &end, 10);
	if (end > text && !*end && *number >= least && *number <= most)
		return true;
	cli_misuse(call->command, "--%s takes a whole number from %ld to %ld, not '%s'",
		   call->command->flags[position].name, least, most, text);
	return false;
}
