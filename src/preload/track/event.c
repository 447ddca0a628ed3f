#include "preload/track/event.h"

#include <string.h>

#include "base/os.h"
#include "ledger/registry.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"

#define EVENT_PREFIX "memory/"

/* Kept outside the ledger, because a forked child has a new ledger but the same handles. */
static struct declared_event {
	char name[NAME_BYTES];
	bool is_global;
} * declared;
static _Atomic uint32_t declared_count;

/* Handles count from 1. This one is given to every event that is declared past the limit. */
enum { OVERFLOW_HANDLE = LIMIT_EVENTS + 1 };

static uint32_t find_or_add(const char *name, bool is_global)
{
	if (!declared)
		declared = os_map(LIMIT_EVENTS * sizeof(*declared));
	for (uint32_t i = 0; declared && i < declared_count; i++)
		if (!strcmp(declared[i].name, name))
			return i + 1;
	if (!declared || declared_count == LIMIT_EVENTS)
		return OVERFLOW_HANDLE;
	memcpy(declared[declared_count].name, name, strlen(name));
	declared[declared_count].is_global = is_global;
	return ++declared_count;
}

uint32_t event_declare(struct process *process, const char *name, bool is_global)
{
	bool has_prefix = !strncmp(name, EVENT_PREFIX, strlen(EVENT_PREFIX));
	char full[NAME_BYTES];

	writer_print(full, sizeof(full), "%s%s", has_prefix ? "" : EVENT_PREFIX, name);
	lock_take(&process->lock);
	uint32_t handle = find_or_add(full, is_global);

	lock_release(&process->lock);
	if (handle == OVERFLOW_HANDLE)
		ledger_mark_degraded(process_ledger(process), DEGRADED_EVENTS);
	return handle;
}

bool event_is_declared(uint32_t handle)
{
	return handle <= declared_count || handle == OVERFLOW_HANDLE;
}

static ref event_of_module(struct ledger *ledger, const struct module *module)
{
	char name[NAME_BYTES];

	writer_print(name, sizeof(name), EVENT_PREFIX "%s",
		     module->path[0] ? module_file_name(module->path) : config.executable);
	return registry_event(ledger, name, false);
}

static void describe(struct process *process, uintptr_t return_address, uint32_t handle,
		     struct cached_bucket *entry)
{
	struct ledger *ledger = process_ledger(process);
	struct module module;

	if (handle) {
		*entry = (struct cached_bucket){ .named_event = handle };
		entry->event = handle == OVERFLOW_HANDLE ?
				       ledger->overflow_event :
				       registry_event(ledger, declared[handle - 1].name,
						      declared[handle - 1].is_global);
		return;
	}
	if (!loader_find_module(return_address, &module)) {
		/* This code is in no module, as that of a JIT compiler is. */
		uintptr_t page = return_address / PAGE_BYTES * PAGE_BYTES;

		module = (struct module){ page, page + PAGE_BYTES, 0, "(unknown)" };
	}
	*entry = (struct cached_bucket){ .key.start = module.start,
					 .key.span = module.end - module.start,
					 .event = event_of_module(ledger, &module) };
}

ref event_find(struct process *process, uintptr_t return_address, struct cached_bucket *entry)
{
	const struct cached_bucket *known = cache_by_caller(&tls.state->cache, return_address);
	struct cached_bucket *last = &tls.state->cache.last_event;
	uint32_t handle = module_holds(&dynamic_loader, return_address) ? 0 : tls.named_event;

	entry->event = 0;
	if (known)
		return known->event;
	if (last->event && last->named_event == handle &&
	    (handle || cache_key_covers(&last->key, return_address))) {
		*entry = *last;
		return entry->event;
	}
	describe(process, return_address, handle, entry);
	if (tls.state->thread)
		*last = *entry;
	return entry->event;
}
