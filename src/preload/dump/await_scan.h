/* Lets `heapledger run` scan this process at its exit. See INBOX_SCAN_SUFFIX. */
#pragma once

#include "preload/state/process.h"

bool scan_is_wanted(void);

/*
 * Returns whether the run has taken the process's figures. It gives up if the run is gone or
 * stopped. It must not be on the side stack, or the scan could not tell which frames are in use.
 */
bool scan_await(struct process *process);
