#pragma once

#include "cli/common/cli.h"

/*
 * Reads the flag at `position` as a whole number from `least` to `most`; an absent flag leaves
 * `number` alone. Returns false after telling the user what a good value is.
 */
bool flag_number(const struct invocation *call, int position, long least, long most, long *number);
