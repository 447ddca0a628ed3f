/*
 * Turns addresses into frames, which name a module and an offset and so outlast the process. The
 * caller holds the recorder lock.
 */
#pragma once

#include "preload/state/process.h"

/*
 * Converts in place, and leaves the library's own frames out. Returns how many are left. It stops
 * at a module that another thread may be unloading, and then clears `is_complete`.
 */
size_t frames_from_addresses(struct process *process, uintptr_t *addresses, size_t count,
			     bool *is_complete);

/* Adds a copy of a module's record. Returns NULL if there is no room. */
const struct module_record *frames_add_module(struct ledger *ledger,
					      const struct module_record *model);
