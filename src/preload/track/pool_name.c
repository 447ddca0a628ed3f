#include "preload/track/pool_name.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/os.h"
#include "ledger/registry.h"
#include "preload/state/config.h"
#include "preload/sys/demangle.h"
#include "preload/sys/elf_symbols.h"
#include "preload/sys/loader.h"

/* The file may have been upgraded since it was loaded. */
static bool is_what_was_loaded(struct elf_file *file, const struct module *module)
{
	if (module->path[0])
		return !memcmp(file->head, (const void *)module->start, ELF_HEAD_BYTES);
	/* If the executable has gaps between its segments, module->start may not be its header. */
	size_t bytes = getauxval(AT_PHNUM) * sizeof(ElfW(Phdr));

	return bytes <= ELF_CHUNK_BYTES &&
	       elf_read(file, file->chunk, bytes, file->header.e_phoff) &&
	       !memcmp(file->chunk, (const void *)getauxval(AT_PHDR), bytes);
}

static void write_routine(struct writer *out, struct elf_file *file, uint64_t address)
{
	struct elf_query query = { .address = address };

	elf_find_functions(file, (struct elf_query *[]){ &query }, 1);
	const char *symbol = query.start == address ? elf_symbol_name(file, &query) : NULL;

	/* All Rust threads start in one function, whose name changes with each release. */
	if (symbol && strstr(symbol, "3std3sys") && strstr(symbol, "12thread_start"))
		writer_text(out, "std::thread");
	else if (symbol)
		demangle(out, symbol);
}

static void name_from_file(const struct module *module, uintptr_t address, char name[NAME_BYTES])
{
	struct elf_file *file = os_map(sizeof(*file));
	struct writer out = writer_fixed(name, NAME_BYTES);

	if (!file)
		return;
	if (elf_open(file, module->path[0] ? module->path : OWN_EXECUTABLE)) {
		if (is_what_was_loaded(file, module))
			write_routine(&out, file, address - module->bias);
		elf_close(file);
	}
	os_unmap(file, sizeof(*file));
}

static ref look_up(struct ledger *ledger, uintptr_t address)
{
	char name[NAME_BYTES] = "";
	struct module module;

	if (!loader_find_module(address, &module))
		return registry_name(ledger, NAME_POOL, "(unknown)");
	/* All C++ threads start in one nameless function, whose offset changes with updates. */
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
	uint64_t key = process_code_key(process, MEMO_ROUTINE, address), pool;

	if (!process_recall(process, key, &pool)) {
		pool = look_up(process_ledger(process), address);
		process_remember(process, key, pool);
	}
	return (ref)pool;
}

/* The length of "worker(3)" or "worker[3]" without its brackets and number. */
static size_t length_before_brackets(const char *name)
{
	size_t length = strlen(name), open = strcspn(name, "([");
	size_t digits = open < length ? strspn(name + open + 1, "0123456789") : 0;

	return digits && open + digits + 2 == length && strchr(")]", name[length - 1]) ? open :
											 length;
}

ref pool_of_name(struct ledger *ledger, const char *name)
{
	char pool[THREAD_NAME_BYTES];
	size_t length = length_before_brackets(name);

	while (length && strchr("0123456789_-#:./ ", name[length - 1]))
		length--;
	writer_print(pool, length ? length + 1 : sizeof(pool), "%s", name);
	return registry_name(ledger, NAME_POOL, pool);
}
