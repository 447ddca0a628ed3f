/*
 * Looks into the loaded modules without dlsym, which may allocate, takes the loader's lock and
 * changes what dlerror says. Nothing here allocates.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

struct module {
	uintptr_t start, end;
	uintptr_t bias;	  /* added to the addresses in its file */
	const char *path; /* "" for the executable */
};

/* The range of ld.so itself. */
extern struct module dynamic_loader __attribute__((visibility("hidden")));

/* Call it before the other functions, and before any dlopen. */
void loader_start(void);

/* How many modules there were at that time. They are first in the list, and are never unloaded. */
size_t loader_startup_module_count(void);

/* struct dl_find_object, which older headers lack. What follows these fields varies. */
struct loaded_object {
	uint64_t flags;
	uintptr_t start, end;
	const struct link_map *map;
	uint64_t rest[12];
};

/* _dl_find_object takes no lock, but glibc 2.34 lacks it. */
bool loader_can_find_objects(void);
bool loader_find_object(uintptr_t address, struct loaded_object *found);

/* Takes no lock on glibc 2.35 and later. */
bool loader_find_module(uintptr_t address, struct module *module);

static inline bool module_holds(const struct module *module, uintptr_t address)
{
	return address >= module->start && address < module->end;
}

/* The modules in the order of symbol look-up, from the executable on. */
const struct link_map *loader_first_module(void);
const struct link_map *loader_own_module(void);

/* Whether `heapledger attach` loaded this library, so that it stands behind all that it hooks. */
bool loader_is_attached(void);

/* Visits the name of each function that this library exports. */
void loader_visit_own_exports(void (*visit)(const char *name));

/* Once a symbol's address leads to a hook, this gives the one that leads to the function. */
extern uintptr_t (*_Atomic loader_unhooked)(const ElfW(Sym) * symbol, uintptr_t address);

/* A module's program headers, which a tool such as BOLT may have moved. Returns their number. */
size_t loader_segments(const struct link_map *map, const ElfW(Phdr) * *segments);

/* A module's own definition of a symbol, or NULL. */
ElfW(Sym) * loader_symbol(const struct link_map *map, const char *name);
void *loader_address(const struct link_map *map, const char *name);

/* The first module from `map` on that defines the symbol, or NULL. */
const struct link_map *loader_module_defining(const struct link_map *map, const char *name);

/* Like dlsym(RTLD_NEXT). It takes no lock, so use it only for what libc is sure to define. */
void *loader_next(const char *name);

/* The same for a hook: looked up at its first use, and typed as `name` is declared. */
#define NEXT(name)                                            \
	({                                                    \
		static void *_Atomic next_definition;         \
		if (!next_definition)                         \
			next_definition = loader_next(#name); \
		(__typeof__(&(name)))next_definition;         \
	})

/* Like loader_next, but it is safe during dlopen and dlclose, and skips allocators. */
void *loader_next_locked(const char *name);

/* The first symbol that the module imports and that is wanted, or NULL. */
const char *loader_find_import(const struct link_map *map, bool (*is_wanted)(const char *name));

/* Whether any module but ours and `apart_from` imports such a symbol. */
bool loader_any_imports(bool (*is_wanted)(const char *name), const struct link_map *apart_from);

/* Whether the name is of a function by which a program can find others, such as dlsym. */
bool loader_is_look_up(const char *name);

/*
 * While dlopen has mapped modules but not yet bound their symbols, visits each module that has not
 * been visited before. At any other time it does nothing, and takes no lock.
 */
typedef void loader_visit_fn(const struct link_map *map, void *context);
void loader_visit_new_modules(loader_visit_fn *visit, void *context);

/* Whether dlopen is mapping modules, or dlclose is unmapping them, right now. */
bool loader_is_loading(void);
bool loader_is_unloading(void);

/* What follows the last slash. */
const char *module_file_name(const char *path);
