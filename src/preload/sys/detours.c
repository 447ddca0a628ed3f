#include "preload/sys/detours.h"

#include <string.h>

#include "base/compiler.h"

static LARGE_DATA struct detour detours[MAX_DETOURS];
static size_t detour_count;

static struct detour *find(uintptr_t entry)
{
	struct detour *detour = detours;

	while (detour < detours + detour_count && detour->entry != entry)
		detour++;
	return detour;
}

/* A preloaded library sees libc's own heap calls too, but none of its calls of mmap or exit. */
static struct module own_callers(const struct link_map *map, const char *name)
{
	struct module libc = { 0 };

	if (loader_symbol(map, "gnu_get_libc_version") && !strstr(name, "alloc") &&
	    !strstr(name, "memalign") && !strstr(name, "free"))
		loader_find_module((uintptr_t)map->l_ld, &libc);
	return libc;
}

void detours_add(const struct link_map *map, const char *name, void *hook)
{
	const ElfW(Sym) *symbol = loader_symbol(map, name);

	if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
		return;
	struct detour *detour = find(map->l_addr + symbol->st_value);
	struct module callers = own_callers(map, name);

	if (detour == detours + MAX_DETOURS ||
	    (detour->entry && strlen(detour->name) <= strlen(name)))
		return;
	detour_count += !detour->entry;
	*detour = (struct detour){ .entry = map->l_addr + symbol->st_value,
				   .bytes = symbol->st_size,
				   .hook = (uintptr_t)hook,
				   .own_callers_start = callers.start,
				   .own_callers_bytes = callers.end - callers.start };
	memcpy(detour->name, name, strnlen(name, sizeof(detour->name) - 1));
}

void detours_remove(uintptr_t entry)
{
	struct detour *detour = find(entry);

	if (detour == detours + detour_count)
		return;
	*detour = detours[--detour_count];
	detours[detour_count].entry = 0;
}

void detours_describe(struct attach_request *request)
{
	request->detours = (uintptr_t)detours;
	request->detour_count = detour_count;
}

static uintptr_t trampoline_of(const ElfW(Sym) * symbol, uintptr_t address)
{
	const struct detour *detour = find(address);

	(void)symbol;
	return detour < detours + detour_count ? detour->trampoline : address;
}

void detours_use_trampolines(void)
{
	loader_unhooked = trampoline_of;
}

bool detours_hold(uintptr_t address)
{
	for (size_t i = 0; i < detour_count; i++)
		if ((address ^ detours[i].trampoline) < DETOUR_CODE_BYTES)
			return true;
	return false;
}
