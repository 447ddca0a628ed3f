/* Finds a file of the very build that a process had loaded. */
#pragma once

#include "cli/symbols/binary.h"
#include "report/snapshot.h"

/* `running_pid` is the process's, or 0. Returns NULL, and the reason in `fault`, if none is found.
 */
struct binary *module_file_open(const struct module_row *module, int64_t running_pid,
				const struct binary_search *search, const char **fault);
