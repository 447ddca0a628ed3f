/*
 * What is bound already is in the modules' GOTs and data. What is bound later, lazily or by dlopen,
 * comes from the symbol of the function's definition, so that is changed too.
 */
#include "preload/sys/redirect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/os.h"
#include "preload/sys/detours.h"

enum { MAX_REDIRECTS = 40 };

static LARGE_DATA struct redirect {
	const char *name;
	ElfW(Sym) * symbol;
	uintptr_t bias, original, hook;
	bool releases;
} redirects[MAX_REDIRECTS];
static size_t redirect_count;

/* One pass over the modules. A block must not be sampled while its free could go unseen. */
struct pass {
	bool takes_only_releasing;
	uintptr_t bias; /* of the module at hand */
	const ElfW(Phdr) * segments;
	size_t segment_count;
	/* The pages that are writable for the moment, if any. */
	uintptr_t open_start, open_end;
	int protection;
};

static uintptr_t original_of(const ElfW(Sym) * symbol, uintptr_t address)
{
	for (size_t i = 0; i < redirect_count; i++)
		if (redirects[i].symbol == symbol)
			return redirects[i].original;
	return address;
}

void redirect_add(const struct link_map *map, const char *name, void *hook)
{
	ElfW(Sym) *symbol = loader_symbol(map, name);
	bool releases = strstr(name, "free") || strstr(name, "_re") || strstr(name, "delete");

	if (loader_is_attached())
		detours_add(map, name, hook);
	if (loader_is_attached() || !symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
	    redirect_count == MAX_REDIRECTS)
		return;
	redirects[redirect_count++] = (struct redirect){ .name = name,
							 .symbol = symbol,
							 .bias = map->l_addr,
							 .original = map->l_addr + symbol->st_value,
							 .hook = (uintptr_t)hook,
							 .releases = releases };
}

static void close_pages(struct pass *pass)
{
	if (pass->open_end)
		os_call(SYS_mprotect, pass->open_start, pass->open_end - pass->open_start,
			pass->protection);
	pass->open_start = pass->open_end = 0;
}

/* The segment that gives the address its protection: the loader rounds the end of RELRO down. */
static const ElfW(Phdr) * segment_at(const struct pass *pass, uintptr_t address)
{
	const ElfW(Phdr) *found = NULL;

	for (const ElfW(Phdr) *segment = pass->segments;
	     segment < pass->segments + pass->segment_count; segment++) {
		uintptr_t start = pass->bias + segment->p_vaddr, end = start + segment->p_memsz;

		if (segment->p_type == PT_GNU_RELRO && address >= (start & -os_page_bytes()) &&
		    address < (end & -os_page_bytes()))
			return segment;
		if (segment->p_type == PT_LOAD && address >= start && address < end)
			found = segment;
	}
	return found;
}

/* On AArch64, symbols lie beside the code. mprotect there would switch off branch protection. */
static bool write_beside_code(uintptr_t *word, uintptr_t value)
{
	int memory = os_open(AT_FDCWD, "/proc/thread-self/mem", O_WRONLY);

	if (memory < 0)
		return false;
	long written = os_call(SYS_pwrite64, memory, &value, sizeof(value), word);

	os_close(memory);
	return written > 0;
}

static bool open_pages(struct pass *pass, const ElfW(Phdr) * segment)
{
	uintptr_t start = pass->bias + segment->p_vaddr, end = start + segment->p_memsz;
	bool is_relro = segment->p_type == PT_GNU_RELRO;

	close_pages(pass);
	start &= -os_page_bytes();
	end = is_relro ? end & -os_page_bytes() : ROUND_UP(end, os_page_bytes());
	pass->protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
	if (os_call(SYS_mprotect, start, end - start, pass->protection | PROT_WRITE) < 0)
		return false;
	pass->open_start = start;
	pass->open_end = end;
	return true;
}

/* The program may set a pointer in its data at the same moment, and its value must win. */
static void replace(struct pass *pass, uintptr_t *word, uintptr_t from, uintptr_t to)
{
	uintptr_t address = (uintptr_t)word;
	const ElfW(Phdr) *segment = segment_at(pass, address);

	if (*word != from || !segment)
		return;
	bool is_writable = (segment->p_type == PT_LOAD && segment->p_flags & PF_W) ||
			   (address >= pass->open_start && address < pass->open_end);

	if (!is_writable && segment->p_flags & PF_X && write_beside_code(word, to))
		return;
	if (is_writable || open_pages(pass, segment))
		__atomic_compare_exchange_n(word, &from, to, false, __ATOMIC_SEQ_CST,
					    __ATOMIC_SEQ_CST);
}

static void switch_word(struct pass *pass, const struct redirect *redirect, uintptr_t *word,
			uintptr_t bias)
{
	if (redirect->releases || !pass->takes_only_releasing)
		replace(pass, word, redirect->original - bias, redirect->hook - bias);
}

/* The loader has added the bias to an address, unless the dynamic section is read-only. */
static uintptr_t dynamic_value(const ElfW(Dyn) * entry, ElfW(Sxword) tag, uintptr_t bias)
{
	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	if (entry->d_tag == DT_NULL)
		return 0;
	return entry->d_un.d_ptr < bias ? entry->d_un.d_ptr + bias : entry->d_un.d_ptr;
}

static void switch_relocated(struct pass *pass, const ElfW(Dyn) * dynamic, int table, int size)
{
	uintptr_t bias = pass->bias;
	const ElfW(Sym) *symbols = (const void *)dynamic_value(dynamic, DT_SYMTAB, bias);
	const char *names = (const void *)dynamic_value(dynamic, DT_STRTAB, bias);
	const ElfW(Rela) *relocations = (const void *)dynamic_value(dynamic, table, bias);
	size_t count = relocations && symbols && names ?
			       dynamic_value(dynamic, size, 0) / sizeof(*relocations) :
			       0;

	/* The relative ones come first, name no symbol, and may be hundreds of thousands. */
	for (size_t i = table == DT_RELA ? dynamic_value(dynamic, DT_RELACOUNT, 0) : 0; i < count;
	     i++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
		uintptr_t *word = (uintptr_t *)(bias + relocations[i].r_offset);

		if (symbol == symbols || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT ||
		    (uintptr_t)word % sizeof(*word))
			continue;
		for (const struct redirect *one = redirects; one < redirects + redirect_count;
		     one++)
			if (*word == one->original && !strcmp(one->name, names + symbol->st_name))
				switch_word(pass, one, word, 0);
	}
}

/* dl_iterate_phdr would take a lock that stays locked in a child which is forked meanwhile. */
static void run_pass(struct pass pass)
{
	for (const struct link_map *map = loader_first_module(); map; map = map->l_next) {
		if (!map->l_ld || map == loader_own_module())
			continue;
		pass.bias = map->l_addr;
		pass.segment_count = loader_segments(map, &pass.segments);
		for (const struct redirect *one = redirects; one < redirects + redirect_count;
		     one++)
			if (one->bias == pass.bias)
				switch_word(&pass, one, &one->symbol->st_value, one->bias);
		switch_relocated(&pass, map->l_ld, DT_RELA, DT_RELASZ);
		switch_relocated(&pass, map->l_ld, DT_JMPREL, DT_PLTRELSZ);
		close_pages(&pass);
	}
}

void redirect_to_hooks(void)
{
	loader_unhooked = original_of;
	run_pass((struct pass){ .takes_only_releasing = true });
	run_pass((struct pass){ 0 });
}

void redirect_symbols(const struct link_map *map, const char *const *names, size_t count)
{
	const struct link_map *self = loader_own_module();
	struct pass pass = { .bias = map->l_addr };

	pass.segment_count = loader_segments(map, &pass.segments);
	for (size_t i = 0; i < count; i++) {
		ElfW(Sym) *symbol = loader_symbol(map, names[i]);
		uintptr_t hook = (uintptr_t)loader_address(self, names[i]);

		/* The loader passes over a symbol whose value is 0. */
		if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
			replace(&pass, &symbol->st_value, symbol->st_value,
				map == self ? 0 : hook - pass.bias);
	}
	close_pages(&pass);
}
