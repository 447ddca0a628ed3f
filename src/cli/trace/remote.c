#include "cli/trace/remote.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common/cli.h"
#include "cli/trace/tracee.h"

/* The process's memory is not trusted, so every walk has a limit. */
enum { MAX_STEPS = 1024 };

bool remote_open(pid_t pid, struct remote *remote, struct refusal *why)
{
	*remote = (struct remote){ .pid = pid, .directory = regions_open_process(pid) };
	if (remote->directory < 0)
		return tracee_refuse(pid, ESRCH, why);
	remote->memory_fd = openat(remote->directory, "mem", O_RDWR | O_CLOEXEC);
	if (remote->memory_fd < 0) {
		tracee_refuse(pid, errno, why);
		close(remote->directory);
		return false;
	}
	remote_reread_regions(remote);
	return true;
}

void remote_close(struct remote *remote)
{
	close(remote->memory_fd);
	close(remote->directory);
	free(remote->regions.list);
}

void remote_reread_regions(struct remote *remote)
{
	free(remote->regions.list);
	remote->regions = regions_read(remote->directory, false);
}

bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t bytes)
{
	return pread(remote->memory_fd, to, bytes, (off_t)address) == (ssize_t)bytes;
}

bool remote_write(const struct remote *remote, uint64_t address, const void *from, size_t bytes)
{
	return pwrite(remote->memory_fd, from, bytes, (off_t)address) == (ssize_t)bytes;
}

static bool is_of_module(const struct region *region, const char *module)
{
	const char *slash = strrchr(region->name, '/');

	return !strncmp(slash ? slash + 1 : region->name, module, strlen(module));
}

/* Returns 0 unless the loader has relocated the module, as opposed to a plain mmap of its file. */
static uint64_t find_table(const struct remote *remote, uint64_t base, int64_t tag)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment = { 0 };
	Elf64_Dyn entry = { .d_tag = DT_NEEDED };

	if (!remote_read(remote, base, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG "\2", SELFMAG + 1) != 0)
		return 0;
	for (size_t i = 0; i < header.e_phnum && segment.p_type != PT_DYNAMIC; i++)
		remote_read(remote, base + header.e_phoff + i * sizeof(segment), &segment,
			    sizeof(segment));
	for (size_t i = 0; i < MAX_STEPS && segment.p_type == PT_DYNAMIC && entry.d_tag; i++)
		if (remote_read(remote, base + segment.p_vaddr + i * sizeof(entry), &entry,
				sizeof(entry)) &&
		    entry.d_tag == tag)
			return entry.d_un.d_ptr > base ? entry.d_un.d_ptr : 0;
	return 0;
}

static uint32_t word_at(const struct remote *remote, uint64_t table, uint64_t index)
{
	uint32_t word = 0;

	remote_read(remote, table + index * sizeof(word), &word, sizeof(word));
	return word;
}

/* The GNU hash table has four words, a Bloom filter, the buckets and the chains. */
static uint64_t find_symbol(const struct remote *remote, uint64_t base, const char *name)
{
	uint64_t table = find_table(remote, base, DT_GNU_HASH);
	uint64_t symbols = find_table(remote, base, DT_SYMTAB);
	uint64_t names = find_table(remote, base, DT_STRTAB);
	uint32_t hash = 5381, bucket_count = table ? word_at(remote, table, 0) : 0;
	char found[64];

	if (!bucket_count || strlen(name) >= sizeof(found))
		return 0;
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	uint64_t buckets = 4 + 2 * (uint64_t)word_at(remote, table, 2);
	uint64_t chains = buckets + bucket_count - word_at(remote, table, 1);
	uint64_t first = word_at(remote, table, buckets + hash % bucket_count);

	for (uint64_t i = first; first && i < first + MAX_STEPS; i++) {
		Elf64_Sym symbol;

		if (remote_read(remote, symbols + i * sizeof(symbol), &symbol, sizeof(symbol)) &&
		    remote_read(remote, names + symbol.st_name, found, strlen(name) + 1) &&
		    !memcmp(found, name, strlen(name) + 1) && symbol.st_shndx != SHN_UNDEF)
			return base + symbol.st_value;
		if (word_at(remote, table, chains + i) & 1)
			break;
	}
	return 0;
}

/* Modules that are loaded later lie lower, so the first from the top is not dlmopen's copy. */
uint64_t remote_symbol(const struct remote *remote, const char *module, const char *name)
{
	uint64_t address = 0;

	for (size_t i = remote->regions.count; !address && i--;) {
		const struct region *region = &remote->regions.list[i];

		if (!region->offset && is_of_module(region, module))
			address = find_symbol(remote, region->start, name);
	}
	return address;
}

uint64_t remote_sigreturn(const struct remote *remote)
{
	uint64_t address = 0;

	for (size_t i = remote->regions.count; !address && i--;) {
		const struct region *region = &remote->regions.list[i];
		size_t bytes = region->end - region->start;

		if (!region->is_executable ||
		    !(is_of_module(region, "[vdso]") || is_of_module(region, "libc.so")))
			continue;
		char *code = cli_must(calloc(1, bytes));

		remote_read(remote, region->start, code, bytes);
		const char *found = memmem(code, bytes, sigreturn_code, sigreturn_code_bytes);

		address = found ? region->start + (found - code) : 0;
		free(code);
	}
	return address;
}
