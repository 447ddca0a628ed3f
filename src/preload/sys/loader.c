#include "preload/sys/loader.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/attach_format.h"
#include "base/signal_deferral.h"

enum { VERSION_HIDDEN = 0x8000 };

struct module dynamic_loader;
uintptr_t (*_Atomic loader_unhooked)(const ElfW(Sym) * symbol, uintptr_t address);

struct symbol_table {
	ElfW(Sym) * symbols;
	const char *strings;
	const uint32_t *gnu_hash, *old_hash;
	const ElfW(Half) * versions;
};

static struct symbol_table table_of(const struct link_map *map)
{
	struct symbol_table table = { 0 };

	for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag > DT_SYMTAB && entry->d_tag < DT_GNU_HASH)
			continue;
		uintptr_t value = entry->d_un.d_ptr;
		/* The loader has added the bias, unless the dynamic section is read-only. */
		void *address = (void *)(value < map->l_addr ? value + map->l_addr : value);

		if (entry->d_tag == DT_SYMTAB)
			table.symbols = address;
		else if (entry->d_tag == DT_STRTAB)
			table.strings = address;
		else if (entry->d_tag == DT_GNU_HASH)
			table.gnu_hash = address;
		else if (entry->d_tag == DT_HASH)
			table.old_hash = address;
		else if (entry->d_tag == DT_VERSYM)
			table.versions = address;
	}
	return table;
}

/*
 * Prefers the default version, but accepts another, since glibc's debugging allocator has no
 * default.
 */
static void consider(const struct symbol_table *table, uint32_t index, const char *name,
		     ElfW(Sym) * *best)
{
	ElfW(Sym) *symbol = &table->symbols[index];

	if (symbol->st_shndx != SHN_UNDEF && !strcmp(table->strings + symbol->st_name, name) &&
	    (!*best || !table->versions || !(table->versions[index] & VERSION_HIDDEN)))
		*best = symbol;
}

static ElfW(Sym) * find_by_gnu_hash(const struct symbol_table *table, const char *name)
{
	uint32_t bucket_count = table->gnu_hash[0], first_hashed = table->gnu_hash[1];
	const uint32_t *buckets =
		table->gnu_hash + 4 + table->gnu_hash[2] * (sizeof(ElfW(Addr)) / 4);
	const uint32_t *chain = buckets + bucket_count;
	uint32_t hash = 5381;
	ElfW(Sym) *best = NULL;

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
		uint32_t link = chain[index - first_hashed];

		if ((link | 1) == (hash | 1))
			consider(table, index, name, &best);
		if (link & 1)
			break;
	}
	return best;
}

ElfW(Sym) * loader_symbol(const struct link_map *map, const char *name)
{
	struct symbol_table table = table_of(map);
	ElfW(Sym) *best = NULL;

	if (!table.symbols || !table.strings)
		return NULL;
	if (table.gnu_hash)
		return find_by_gnu_hash(&table, name);
	for (uint32_t index = 1; table.old_hash && index < table.old_hash[1]; index++)
		consider(&table, index, name, &best);
	return best;
}

void *loader_address(const struct link_map *map, const char *name)
{
	const ElfW(Sym) *symbol = map ? loader_symbol(map, name) : NULL;

	if (!symbol)
		return NULL;
	uintptr_t address = map->l_addr + symbol->st_value;

	if (loader_unhooked)
		address = loader_unhooked(symbol, address);
	if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
		return (void *)address;
	/* Resolvers on AArch64 read this argument. */
	return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
}

const char *loader_find_import(const struct link_map *map, bool (*is_wanted)(const char *name))
{
	struct symbol_table table = table_of(map);
	/* The GNU hash table leaves the undefined symbols out, by sorting them first. */
	const uint32_t *hash = table.gnu_hash ? table.gnu_hash : table.old_hash;
	size_t count = hash && table.symbols && table.strings ? hash[1] : 0;

	/* GNU ld's empty table does not say how many there are, but it puts the strings right
	 * after. */
	if (count == 1 && table.gnu_hash && table.strings > (const char *)table.symbols)
		count = (size_t)(table.strings - (const char *)table.symbols) /
			sizeof(*table.symbols);
	for (size_t index = 1; index < count; index++) {
		const ElfW(Sym) *symbol = &table.symbols[index];

		if (symbol->st_shndx == SHN_UNDEF && is_wanted(table.strings + symbol->st_name))
			return table.strings + symbol->st_name;
	}
	return NULL;
}

bool loader_any_imports(bool (*is_wanted)(const char *name), const struct link_map *apart_from)
{
	const struct link_map *self = loader_own_module(), *map = loader_first_module();

	while (map && (map == self || map == apart_from || !loader_find_import(map, is_wanted)))
		map = map->l_next;
	return map;
}

bool loader_is_look_up(const char *name)
{
	return name[0] == 'd' && name[1] == 'l' && (strstr(name, "sym") || strstr(name, "open"));
}

const struct link_map *loader_first_module(void)
{
	return _r_debug.r_map;
}

/* It is looked up once, since after an attach the modules before it may be unloaded. */
const struct link_map *loader_own_module(void)
{
	static const struct link_map *_Atomic own;
	const struct link_map *map = own;

	if (map)
		return map;
	for (map = loader_first_module(); map->l_next && map->l_ld != _DYNAMIC;)
		map = map->l_next;
	own = map;
	return map;
}

bool loader_is_attached(void)
{
	return !strncmp(loader_own_module()->l_name, ATTACH_PATH_MARK, strlen(ATTACH_PATH_MARK));
}

void loader_visit_own_exports(void (*visit)(const char *name))
{
	struct symbol_table table = table_of(loader_own_module());
	const uint32_t *hash = table.symbols && table.strings ? table.gnu_hash : NULL;
	const uint32_t *buckets = hash ? hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / 4) : NULL;

	/* The low bit of a chain's word marks its end. */
	for (uint32_t bucket = 0; hash && bucket < hash[0]; bucket++)
		for (uint32_t index = buckets[bucket]; index; index++) {
			visit(table.strings + table.symbols[index].st_name);
			if (buckets[hash[0] + index - hash[1]] & 1)
				break;
		}
}

/* Where the search for the definition that a hook passes its call to begins. */
static const struct link_map *module_after_hooks(void)
{
	return loader_is_attached() ? loader_first_module() : loader_own_module()->l_next;
}

const struct link_map *loader_module_defining(const struct link_map *map, const char *name)
{
	while (map && !loader_symbol(map, name))
		map = map->l_next;
	return map;
}

void *loader_next(const char *name)
{
	const struct link_map *map = loader_module_defining(module_after_hooks(), name);

	/* If we are loaded after libc, no later module has it, but the library must still start. */
	return loader_address(map ? map : loader_module_defining(loader_first_module(), name),
			      name);
}

struct symbol_search {
	const char *name;
	void *address;
};

/* This runs under dl_iterate_phdr, whose lock keeps the list from changing. */
static int search_list(struct dl_phdr_info *info, size_t size, void *context)
{
	struct symbol_search *search = context;
	const struct link_map *map = loader_module_defining(module_after_hooks(), search->name);

	(void)info;
	(void)size;
	while (map && loader_symbol(map, "malloc"))
		map = loader_module_defining(map->l_next, search->name);
	search->address = loader_address(map, search->name);
	return 1;
}

void *loader_next_locked(const char *name)
{
	struct symbol_search search = { name, NULL };

	dl_iterate_phdr(search_list, &search);
	return search.address;
}

static int search_segments(struct dl_phdr_info *info, size_t size, void *context)
{
	struct module *wanted = context;
	struct module module = { UINTPTR_MAX, 0, info->dlpi_addr, info->dlpi_name };

	(void)size;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

		if (segment->p_type != PT_LOAD)
			continue;
		if (!module.end)
			module.start = info->dlpi_addr + segment->p_vaddr;
		module.end = info->dlpi_addr + segment->p_vaddr + segment->p_memsz;
	}
	if (!module_holds(&module, wanted->start))
		return 0;
	*wanted = module;
	return 1;
}

typedef int find_object_fn(uintptr_t address, struct loaded_object *found);

static find_object_fn *find_object;
static size_t startup_module_count;

/* These follow each other in the private part of a link_map, at a place that varies with glibc. */
struct header_fields {
	const ElfW(Phdr) * segments;
	ElfW(Addr) entry;
	ElfW(Half) segment_count;
};

static size_t header_fields_at;

/* The place is learnt from this module, whose values are known. */
static void find_header_fields(void)
{
	enum { SEARCHED_BYTES = 1024 };
	extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
	const char *map = (const char *)loader_own_module();

	for (size_t at = sizeof(struct link_map); !header_fields_at && at < SEARCHED_BYTES;
	     at += sizeof(void *)) {
		const struct header_fields *fields = (const void *)(map + at);

		if ((uintptr_t)fields->segments ==
			    (uintptr_t)&__ehdr_start + __ehdr_start.e_phoff &&
		    fields->segment_count == __ehdr_start.e_phnum)
			header_fields_at = at;
	}
}

size_t loader_segments(const struct link_map *map, const ElfW(Phdr) * *segments)
{
	const struct header_fields *fields = (const void *)((const char *)map + header_fields_at);

	*segments = fields->segments;
	return header_fields_at ? fields->segment_count : 0;
}

void loader_start(void)
{
	find_object = (find_object_fn *)loader_next("_dl_find_object");
	startup_module_count = 0;
	/* After an attach, those beyond the loader itself may have come from dlopen. */
	for (const struct link_map *map = loader_first_module(); map; map = map->l_next) {
		startup_module_count++;
		if (loader_is_attached() && loader_symbol(map, "_r_debug") && map->l_prev)
			break;
	}
	find_header_fields();
	loader_find_module(_r_debug.r_brk, &dynamic_loader);
}

size_t loader_startup_module_count(void)
{
	return startup_module_count;
}

bool loader_can_find_objects(void)
{
	return find_object;
}

bool loader_find_object(uintptr_t address, struct loaded_object *found)
{
	return find_object(address, found) == 0;
}

bool loader_find_module(uintptr_t address, struct module *module)
{
	struct loaded_object found;

	if (!find_object) {
		signal_deferral_end_early();
		module->start = address;
		return dl_iterate_phdr(search_segments, module);
	}
	if (!loader_find_object(address, &found))
		return false;
	*module = (struct module){ found.start, found.end, found.map->l_addr, found.map->l_name };
	return true;
}

static int state_of_loader(void)
{
	/* A program that names _r_debug has a copy, which the loader does not update. */
	static const volatile struct r_debug *_Atomic original;

	if (!original)
		original = loader_next("_r_debug");
	return original->r_state;
}

bool loader_is_loading(void)
{
	return state_of_loader() == RT_ADD;
}

bool loader_is_unloading(void)
{
	return state_of_loader() == RT_DELETE;
}

struct new_module_search {
	loader_visit_fn *visit;
	void *context;
};

/* New modules are at the end of the list, which cannot change during dl_iterate_phdr. */
static int visit_new_modules(struct dl_phdr_info *info, size_t size, void *context)
{
	static unsigned long long visited;
	const struct new_module_search *search = context;
	const struct link_map *map = loader_first_module();

	(void)size;
	while (map->l_next)
		map = map->l_next;
	for (; map && visited < info->dlpi_adds; map = map->l_prev, visited++)
		search->visit(map, search->context);
	visited = info->dlpi_adds;
	return 1;
}

void loader_visit_new_modules(loader_visit_fn *visit, void *context)
{
	if (state_of_loader() == RT_ADD)
		dl_iterate_phdr(visit_new_modules, &(struct new_module_search){ visit, context });
}

const char *module_file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
