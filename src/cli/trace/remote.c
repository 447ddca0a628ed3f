#include "cli/trace/remote.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "base/proc_stat.h"
#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "cli/trace/tracer.h"

/* The process's memory is not trusted, so every walk has a limit. */
enum { MAX_STEPS = 1024 };

bool region_is_of_module(const struct region *region, const char *module)
{
	return starts_with(base_name(region->name), module);
}

static uint64_t find_sigreturn(const struct remote *remote)
{
	uint64_t address = 0;

	for (size_t i = remote->regions.count; !address && i--;) {
		const struct region *region = &remote->regions.list[i];
		size_t bytes = region->end - region->start;

		if (!region->is_executable || !(region_is_of_module(region, "[vdso]") ||
						region_is_of_module(region, "libc.so")))
			continue;
		char *code = cli_must(calloc(1, bytes));

		remote_read(remote, region->start, code, bytes);
		const char *found = memmem(code, bytes, sigreturn_code, sigreturn_code_bytes);

		address = found ? region->start + (found - code) : 0;
		free(code);
	}
	return address;
}

bool remote_begin(pid_t pid, struct remote *remote, struct refusal *why)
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
	remote->sigreturn = find_sigreturn(remote);
	return true;
}

void remote_end(struct remote *remote)
{
	close(remote->memory_fd);
	close(remote->directory);
	free(remote->regions.list);
	free(remote->threads);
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

struct symbol_tables {
	uint64_t bias, hashes, symbols, names;
};

/* They are found only if the loader has relocated the module, and not in a plain mmap of its file.
 */
static bool find_tables(const struct remote *remote, uint64_t base, struct symbol_tables *tables)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment = { 0 };
	Elf64_Dyn entry;

	if (!remote_read(remote, base, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG "\2", SELFMAG + 1) != 0)
		return false;
	*tables = (struct symbol_tables){ .bias = header.e_type == ET_EXEC ? 0 : base };
	for (size_t i = 0; i < header.e_phnum && segment.p_type != PT_DYNAMIC; i++)
		remote_read(remote, base + header.e_phoff + i * sizeof(segment), &segment,
			    sizeof(segment));
	uint64_t entries = tables->bias + segment.p_vaddr;

	for (size_t i = 0; i < MAX_STEPS && segment.p_type == PT_DYNAMIC; i++) {
		if (!remote_read(remote, entries + i * sizeof(entry), &entry, sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == DT_GNU_HASH)
			tables->hashes = entry.d_un.d_ptr;
		else if (entry.d_tag == DT_SYMTAB)
			tables->symbols = entry.d_un.d_ptr;
		else if (entry.d_tag == DT_STRTAB)
			tables->names = entry.d_un.d_ptr;
	}
	return tables->hashes > base;
}

static uint32_t word_at(const struct remote *remote, uint64_t table, uint64_t index)
{
	uint32_t word = 0;

	remote_read(remote, table + index * sizeof(word), &word, sizeof(word));
	return word;
}

/* The GNU hash table has four words, a Bloom filter, the buckets and the chains. */
uint64_t remote_symbol_at(const struct remote *remote, uint64_t base, const char *name)
{
	struct symbol_tables tables;

	if (!find_tables(remote, base, &tables))
		return 0;
	uint64_t table = tables.hashes;
	uint32_t hash = 5381, bucket_count = word_at(remote, table, 0);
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

		if (remote_read(remote, tables.symbols + i * sizeof(symbol), &symbol,
				sizeof(symbol)) &&
		    remote_read(remote, tables.names + symbol.st_name, found, strlen(name) + 1) &&
		    !memcmp(found, name, strlen(name) + 1) && symbol.st_shndx != SHN_UNDEF)
			return tables.bias + symbol.st_value;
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

		if (!region->offset && region_is_of_module(region, module))
			address = remote_symbol_at(remote, region->start, name);
	}
	return address;
}

const struct region *remote_module(const struct remote *remote, const char *module)
{
	for (size_t i = 0; i < remote->regions.count; i++)
		if (region_is_of_module(&remote->regions.list[i], module))
			return &remote->regions.list[i];
	return NULL;
}

/* A fiber's or a goroutine's stack has no known end. libc puts a thread's TLS above its stack. */
bool remote_has_stack_room(const struct remote *remote, const struct registers *registers)
{
	enum { NEEDED_BYTES = 64 << 10 };
	const struct region *stack = regions_find(&remote->regions, registers->stack_pointer);

	return stack && (stack->kind == REGION_MAIN_STACK ||
			 (registers->thread_pointer > registers->stack_pointer &&
			  registers->thread_pointer < stack->end &&
			  registers->stack_pointer - stack->start > NEEDED_BYTES));
}

static bool is_uninterruptible(pid_t pid, int64_t tid)
{
	struct proc_stat stat;

	return proc_stat_read_thread(pid, tid, &stat) && stat.is_uninterruptible;
}

bool remote_await_threads(const struct remote *remote, struct refusal *why)
{
	const char *sleeps = "voluntary_ctxt_switches:";
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + STOP_SECONDS * NS_PER_SECOND;
	struct pid_list threads = proc_threads(remote->pid);
	bool is_well = true;

	for (size_t i = 0; is_well && threads.count > 1 && i < threads.count; i++) {
		pid_t tid = (pid_t)threads.pids[i];

		if (!is_uninterruptible(remote->pid, tid))
			continue;
		for (long before = tracee_status(tid, sleeps);
		     is_well && is_uninterruptible(remote->pid, tid) &&
		     tracee_status(tid, sleeps) == before;
		     usleep(1000))
			is_well = os_clock_ns(CLOCK_MONOTONIC) < deadline_ns ||
				  tracee_refuse(tid, ETIMEDOUT, why);
	}
	free(threads.pids);
	return is_well;
}

static bool is_stopped(const struct remote *remote, pid_t tid, size_t hint)
{
	for (size_t i = 0; i < remote->thread_count; i++)
		if (remote->threads[(hint + i) % remote->thread_count].tid == tid)
			return true;
	return false;
}

/* Stops the threads that run. All are interrupted before any is awaited, to keep the pause short.
 */
static bool stop_more_threads(struct remote *remote, struct refusal *why)
{
	size_t first = remote->thread_count, kept = first;
	struct pid_list listed = proc_threads(remote->pid);
	bool is_well = true;

	for (size_t i = 0; is_well && i < listed.count; i++) {
		struct tracee thread = { .tid = (pid_t)listed.pids[i] };
		int error = first && is_stopped(remote, thread.tid, i) ? ESRCH :
									 tracee_interrupt(&thread);

		is_well = !error || error == ESRCH || tracee_refuse(thread.tid, error, why);
		if (error)
			continue;
		array_add(remote->threads, remote->thread_count, thread);
	}
	free(listed.pids);
	for (size_t i = first; i < remote->thread_count; i++) {
		int error = tracee_await_stop(&remote->threads[i]);

		if (!error)
			remote->threads[kept++] = remote->threads[i];
		else if (error != ESRCH)
			is_well = tracee_refuse(remote->threads[i].tid, error, why);
	}
	remote->thread_count = kept;
	return is_well;
}

/* A thread may start another before it stops, so this goes on until the list holds no new one. */
bool remote_stop_all(struct remote *remote, struct refusal *why)
{
	enum { LIMIT_SECONDS = 10 };
	bool is_well = true;

	tracer_limit(LIMIT_SECONDS);
	for (size_t before = SIZE_MAX; is_well && before != remote->thread_count;) {
		before = remote->thread_count;
		is_well = stop_more_threads(remote, why);
	}
	tracer_limit(0);
	return is_well && (remote->thread_count || tracee_refuse(remote->pid, ESRCH, why));
}
