/* The kernel's figures of the process's resident memory. */
#pragma once

#include "preload/state/process.h"

struct resident {
	int64_t bytes, anonymous_bytes; /* -1 if /proc cannot be read */
};

/* Reads them, and notes the resident size and its peak in the ledger.  */
struct resident resident_note(struct process *process);
