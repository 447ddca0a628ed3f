#include "preload/track/pool_name.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/os.h"
#include "ledger/registry.h"
#include "preload/state/config.h"
#include "preload/sys/loader.h"

/* The ELF header, the program headers and the build id. */
enum { IDENTITY_BYTES = 1024 };

struct image {
	const char *bytes;
	size_t length;
};

static const void *part(struct image image, uint64_t offset, uint64_t length)
{
	return offset <= image.length && length <= image.length - offset ? image.bytes + offset :
									   NULL;
}

/* Only a symbol at exactly the address: the nearest one is mostly wrong in a stripped file. */
static const char *search_section(struct image image, const ElfW(Shdr) * table,
				  const ElfW(Shdr) * strings, uintptr_t address)
{
	const ElfW(Sym) *symbols = part(image, table->sh_offset, table->sh_size);
	const char *names = part(image, strings->sh_offset, strings->sh_size);

	if (!symbols || !names || !strings->sh_size || names[strings->sh_size - 1])
		return NULL;
	for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++)
		if (symbols[i].st_value == address &&
		    ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
		    symbols[i].st_name < strings->sh_size)
			return names + symbols[i].st_name;
	return NULL;
}

static const char *search_image(struct image image, uintptr_t address)
{
	const ElfW(Ehdr) *header = (const void *)image.bytes;
	const ElfW(Shdr) *sections =
		part(image, header->e_shoff, header->e_shnum * sizeof(*sections));
	const char *name = NULL;

	for (unsigned i = 0; sections && !name && i < header->e_shnum; i++)
		if ((sections[i].sh_type == SHT_SYMTAB || sections[i].sh_type == SHT_DYNSYM) &&
		    sections[i].sh_link < header->e_shnum)
			name = search_section(image, &sections[i], &sections[sections[i].sh_link],
					      address);
	return name;
}

/* Turns _ZN5tpool6workerEPv into tpool::worker. Returns false for anything less plain. */
static bool demangle(const char *symbol, struct writer *out)
{
	if (strncmp(symbol, "_Z", 2) != 0)
		return false;
	bool nested = symbol[2] == 'N';

	symbol += 2 + nested;
	do {
		size_t length = 0;

		for (symbol += *symbol == 'L';
		     *symbol >= '0' && *symbol <= '9' && length < NAME_BYTES;)
			length = length * 10 + (size_t)(*symbol++ - '0');
		if (!length || strnlen(symbol, length) < length)
			return false;
		if (strncmp(symbol, "_GLOBAL__N", strlen("_GLOBAL__N")) != 0) {
			writer_text(out, out->length ? "::" : "");
			writer_bytes(out, symbol, length);
		}
		symbol += length;
	} while (nested && *symbol != 'E' && *symbol != 'I');
	return out->length;
}

/* The file may have been upgraded since it was loaded. */
static bool is_what_was_loaded(struct image image, const struct module *module)
{
	if (module->path[0])
		return !memcmp(image.bytes, (const void *)module->start, IDENTITY_BYTES);
	/*
	 * Of an executable with gaps between its segments, the loader tells only the one segment.
	 */
	size_t bytes = getauxval(AT_PHNUM) * sizeof(ElfW(Phdr));
	const void *segments = part(image, ((const ElfW(Ehdr) *)image.bytes)->e_phoff, bytes);

	return segments && !memcmp(segments, (const void *)getauxval(AT_PHDR), bytes);
}

static void name_from_file(const struct module *module, uintptr_t address, char name[NAME_BYTES])
{
	int fd = os_open(AT_FDCWD, module->path[0] ? module->path : "/proc/thread-self/exe",
			 O_RDONLY | O_NONBLOCK);
	struct stat status;

	if (fd < 0)
		return;
	long mapped =
		os_fstat(fd, &status) == 0 && status.st_size >= IDENTITY_BYTES ?
			os_call(SYS_mmap, NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) :
			-1;

	os_close(fd);
	if (mapped < 0)
		return;
	struct image image = { (const char *)mapped, (size_t)status.st_size };
	struct writer out = writer_fixed(name, NAME_BYTES);
	const char *symbol = is_what_was_loaded(image, module) ?
				     search_image(image, address - module->bias) :
				     NULL;

	/*
	 * Every Rust thread starts in one function, whose mangled name changes with each release.
	 */
	if (symbol && strstr(symbol, "3std3sys") && strstr(symbol, "12thread_start")) {
		writer_text(&out, "std::thread");
	} else if (symbol && !demangle(symbol, &out)) {
		out = writer_fixed(name, NAME_BYTES);
		/* Compilers add endings such as .lto_priv.0 to what they have copied. */
		writer_bytes(&out, symbol, strcspn(symbol, "."));
	}
	os_unmap((void *)mapped, image.length);
}

static ref look_up(struct ledger *ledger, uintptr_t address)
{
	char name[NAME_BYTES] = "";
	struct module module;

	if (!loader_find_module(address, &module))
		return registry_name(ledger, NAME_POOL, "(unknown)");
	/*
	 * Every C++ thread starts in one nameless function, whose offset changes with each update.
	 */
	if (!strncmp(module_file_name(module.path), "libstdc++.so", strlen("libstdc++.so")))
		return registry_name(ledger, NAME_POOL, "std::thread");
	name_from_file(&module, address, name);
	if (!name[0])
		writer_print(name, sizeof(name), "%s+0x%lx",
			     module.path[0] ? module_file_name(module.path) : config.executable,
			     address - module.bias);
	return registry_name(ledger, NAME_POOL, name);
}

ref pool_of_routine(struct process *process, uintptr_t address)
{
	ref pool = 0;

	lock_take(&process->lock);
	for (unsigned i = 0; !pool && i < ROUTINES_REMEMBERED && i < process->routine_count; i++)
		if (process->routines[i].address == address)
			pool = process->routines[i].pool;
	lock_release(&process->lock);
	if (pool)
		return pool;
	pool = look_up(process_ledger(process), address);

	lock_take(&process->lock);
	unsigned slot = process->routine_count++ % ROUTINES_REMEMBERED;

	process->routines[slot].address = address;
	process->routines[slot].pool = pool;
	lock_release(&process->lock);
	return pool;
}

void pool_forget_routines(struct process *process)
{
	lock_take(&process->lock);
	process->routine_count = 0;
	lock_release(&process->lock);
}
