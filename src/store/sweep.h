/* Removes dead ledgers from a directory. It runs in a starting process, and uses no heap. */
#pragma once

#include "store/directory.h"
#include "store/file_system.h"

/*
 * If the directory may be past its bounds, removes the ledgers whose process exited in good order,
 * and the oldest dead ones beyond the bounds. Usually it makes no system call.
 */
void sweep_if_due(int directory, const struct stat *status, const struct file_system *file_system,
		  const struct directory_listener *listener);
