/* Finds the event of an allocation: its calling module, or a name that was set through the API. */
#pragma once

#include "preload/state/bucket_cache.h"
#include "preload/state/process.h"

/* The API's handle for a name. Between enter_ledger and tls_mark_outside. */
uint32_t event_declare(struct process *process, const char *name, bool is_global);

bool event_is_declared(uint32_t handle);

/* The event of a call that returns to this address. It is safe in a signal handler. */
ref event_of_call(struct process *process, uintptr_t return_address);

/*
 * The same. If the bucket cache has no entry for the address, it also fills in `entry` with the
 * event and the module's address range, ready to be cached. Otherwise it sets entry->event to 0.
 */
ref event_find(struct process *process, uintptr_t return_address, struct cached_bucket *entry);
