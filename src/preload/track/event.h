/* Which event an allocation belongs to. */
#pragma once

#include "preload/state/bucket_cache.h"
#include "preload/state/process.h"

/* The API's handle for a name. Between enter_ledger and tls_mark_outside. */
uint32_t event_declare(struct process *process, const char *name, bool is_global);

bool event_is_declared(uint32_t handle);

/* Sets the site's event, and the callers that share it. May take the registry lock. */
void event_describe(struct process *process, uintptr_t return_address, uint32_t handle,
		    struct cached_bucket *entry);
