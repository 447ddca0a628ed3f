#include "preload/track/event.h"

#include <string.h>

#include "base/os.h"
#include "ledger/registry.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"
#include "preload/track/unloading.h"

#define EVENT_PREFIX "memory/"

/* Kept outside the ledger, because a forked child has a new ledger but the same handles. */
static struct declared_event {
	char name[NAME_BYTES];
	bool is_global;
	_Atomic bool is_ready;
} * _Atomic declared;
static _Atomic uint32_t declared_count;

/* Handles count from 1. This one is given to every event that is declared past the limit. */
enum { OVERFLOW_HANDLE = LIMIT_EVENTS + 1 };

/* Two threads that declare a name at once get two handles, which lead to the same event. */
static uint32_t find_or_add(const char *name, bool is_global)
{
	if (!os_map_once((void *_Atomic *)&declared, LIMIT_EVENTS * sizeof(*declared), false))
		return OVERFLOW_HANDLE;
	for (uint32_t i = 0; i < LIMIT_EVENTS; i++) {
		if (declared_count == i &&
		    atomic_compare_exchange_strong(&declared_count, &(uint32_t){ i }, i + 1)) {
			memcpy(declared[i].name, name, strlen(name));
			declared[i].is_global = is_global;
			declared[i].is_ready = true;
		}
		if (declared[i].is_ready && !strcmp(declared[i].name, name))
			return i + 1;
	}
	return OVERFLOW_HANDLE;
}

uint32_t event_declare(struct process *process, const char *name, bool is_global)
{
	bool has_prefix = !strncmp(name, EVENT_PREFIX, strlen(EVENT_PREFIX));
	char full[NAME_BYTES];

	writer_print(full, sizeof(full), "%s%s", has_prefix ? "" : EVENT_PREFIX, name);
	uint32_t handle = find_or_add(full, is_global);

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

static ref event_of_handle(struct ledger *ledger, uint32_t handle)
{
	if (handle == OVERFLOW_HANDLE)
		return ledger->overflow_event;
	return registry_event(ledger, declared[handle - 1].name, declared[handle - 1].is_global);
}

static struct module module_at(uintptr_t return_address)
{
	uintptr_t page = return_address / PAGE_BYTES * PAGE_BYTES;
	struct module module;

	/* Some code is in no module, as that of a JIT compiler is. */
	return loader_find_module(return_address, &module) ?
		       module :
		       (struct module){ page, page + PAGE_BYTES, 0, "(unknown)" };
}

static uint32_t handle_for(uintptr_t return_address)
{
	return module_holds(&dynamic_loader, return_address) ? 0 : tls.named_event;
}

ref event_of_call(struct process *process, uintptr_t return_address)
{
	uint32_t handle = handle_for(return_address);
	uint64_t key = process_code_key(process, MEMO_EVENT,
					handle ? -(uint64_t)handle : return_address / PAGE_BYTES);
	uint64_t event;

	if (process_recall(process, key, &event))
		return (ref)event;
	if (handle) {
		event = event_of_handle(process_ledger(process), handle);
	} else {
		struct module module = module_at(return_address);

		event = event_of_module(process_ledger(process), &module);
		if (module.end - module.start == PAGE_BYTES)
			return (ref)event;
	}
	process_remember(process, key, event);
	return (ref)event;
}

ref event_find(struct process *process, uintptr_t return_address, struct cached_bucket *entry)
{
	const struct cached_bucket *known = cache_by_caller(&tls.state->cache, return_address);

	entry->event = 0;
	if (known)
		return known->event;
	*entry = (struct cached_bucket){ .event = event_of_call(process, return_address),
					 .named_event = handle_for(return_address) };
	if (!entry->named_event && tls.state->thread &&
	    !module_holds(&dynamic_loader, return_address)) {
		struct module module = module_at(return_address);

		unloading_watch(tls.state);
		entry->key.start = module.start;
		entry->key.span = module.end - module.start;
	}
	return entry->event;
}
