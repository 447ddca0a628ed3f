/* Which event an allocation belongs to. */
#pragma once

#include "preload/state/bucket_cache.h"
#include "preload/state/process.h"

/* The API's handle for a name. Between enter_ledger and tls_mark_outside. */
uint32_t event_declare(struct process *process, const char *name, bool is_global);

bool event_is_declared(uint32_t handle);

/*
 * The event of a call that returns to this address. If the thread's bucket cache does not know that
 * caller, this sets the event of `entry` and the callers that share it; otherwise that event is 0.
 * It may take the registry lock.
 */
ref event_find(struct process *process, uintptr_t return_address, struct cached_bucket *entry);
