#include "cli/trace/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/human.h"
#include "base/os.h"
#include "cli/common/array.h"
#include "cli/os/pages.h"
#include "cli/os/proc.h"
#include "cli/trace/fork.h"
#include "cli/trace/resume.h"
#include "cli/trace/tracer.h"

/* Reading takes about a millisecond for each MiB. */
enum { QUICKLY_READ_BYTES = 128 << 20, SAVED_SHARED_BYTES = 8 << 20 };

enum { QUICK_PAGE_MAP_BYTES = 32 << 20 };

struct taking {
	struct process_copy *copy;
	const struct copy_options *options;
	struct remote remote;
	int64_t page_map_bytes; /* if it is large, smaps is the quicker way to what a fork lacks */
	int fork_directory;	/* -1 if there is no fork */
	struct refusal why_no_fork;
	const struct region *region; /* whose spans are being listed */
};

static void copy_registers(const struct tracee *thread, struct copied_thread *to)
{
	const struct registers *registers = &thread->registers;
	struct vector_registers vectors;

	registers_get_vectors(thread->tid, &vectors);
	*to = (struct copied_thread){
		.tid = thread->tid,
		.pc = registers->pc,
		.stack_pointer = registers->stack_pointer,
		.thread_pointer = registers->thread_pointer,
		.word_count = (sizeof(registers->general) + vectors.bytes) / sizeof(uint64_t),
		.words = cli_must(malloc(sizeof(registers->general) + vectors.bytes)),
	};
	to->dwarf_register_count = registers_by_dwarf_number(registers, to->dwarf_registers);
	memcpy(mempcpy(to->words, &registers->general, sizeof(registers->general)), vectors.data,
	       vectors.bytes);
}

/* Reading a device's memory may act on the hardware. */
static bool may_hold_pointers(const struct region *region)
{
	const char *name = region->name;
	bool is_device = !strncmp(name, "/dev/", 5) && strncmp(name, "/dev/zero", 9) != 0 &&
			 !strchr(name + 5, '/');

	if (is_device || !strncmp(name, "/dev/dri/", 9) || !strncmp(name, "/dev/infiniband/", 16))
		return false;
	if (region->kind == REGION_HEAPLEDGER && region->is_shared)
		return false;
	return region->is_writable || region->kind == REGION_ANONYMOUS;
}

static void add_span(void *context, uint64_t start, uint64_t end)
{
	struct taking *taking = context;
	struct process_copy *copy = taking->copy;
	struct copied_span *last = copy->span_count ? &copy->spans[copy->span_count - 1] : NULL;

	if (last && last->region == taking->region && last->end == start) {
		last->end = end;
		return;
	}
	array_add(copy->spans, copy->span_count,
		  (struct copied_span){ .start = start, .end = end, .region = taking->region });
}

static int64_t used_bytes(struct pagemap *pagemap, struct region region, uint64_t start,
			  uint64_t end)
{
	/* pages_count would pass over hugetlb memory, and list no runs where it knows the sum. */
	region.is_counted &= region.kind != REGION_HUGETLB && !region.count.resident_bytes &&
			     !region.count.swap_bytes;
	region.kind = REGION_OTHER;
	struct page_count count = pages_count(pagemap, &region, start, end);

	return count.resident_bytes + count.swap_bytes;
}

/*
 * Before Linux 6.7 the page map has an entry for each page, used or not. Returns the size of those
 * for the regions that may have to be searched, or 0 on a later kernel.
 */
static int64_t page_map_bytes(const struct remote *remote)
{
	struct pagemap pagemap = pages_open(remote->directory);
	int64_t bytes = 0;

	for (size_t i = 0; i < remote->regions.count; i++) {
		const struct region *region = &remote->regions.list[i];

		if (!i)
			used_bytes(&pagemap, *region, region->start,
				   region->start + os_page_bytes());
		if (pagemap.lacks_scan && region->is_writable && !region->is_shared)
			bytes += (int64_t)((region->end - region->start) / os_page_bytes() * 8);
	}
	pages_close(&pagemap);
	return bytes;
}

/* After MADV_DONTFORK or MADV_WIPEONFORK it has none. smaps would tell, but is slow. */
static bool fork_has_pages(struct pagemap *of_fork, const struct region *region)
{
	if (region->is_counted)
		return !region->is_not_forked;
	for (uint64_t at = region->start, step = 1 << 20; at < region->end; at += step, step *= 2)
		if (used_bytes(of_fork, *region, at,
			       region->end - at > step ? at + step : region->end))
			return true;
	return false;
}

static bool list_spans(struct taking *taking, struct pagemap *pagemap, const struct region *region,
		       int64_t *bytes)
{
	taking->region = region;
	pagemap->on_run = add_span;
	pagemap->context = taking;
	*bytes += used_bytes(pagemap, *region, region->start, region->end);
	return !pagemap->has_failed;
}

/*
 * Lists what must be read during the pause, and returns its size, or -1. A fork does not freeze
 * shared memory, but a large piece of that, such as a database's buffers, is read as it changes.
 */
static int64_t list_unforked(struct taking *taking)
{
	struct process_copy *copy = taking->copy;
	struct pagemap own = pages_open(taking->remote.directory);
	struct pagemap of_fork = pages_open(taking->fork_directory);
	int64_t bytes = 0, shared_bytes = 0;

	for (size_t i = 0; i < copy->regions.count; i++) {
		const struct region *region = &copy->regions.list[i];
		int64_t size = (int64_t)(region->end - region->start);

		if (!may_hold_pointers(region))
			continue;
		copy->is_saved[i] = region->is_shared ?
					    taking->options->saves_all_shared ||
						    shared_bytes + size <= SAVED_SHARED_BYTES :
					    of_fork.fd < 0 || !fork_has_pages(&of_fork, region);
		if (!copy->is_saved[i])
			continue;
		shared_bytes += region->is_shared ? size : 0;
		list_spans(taking, &own, region, &bytes);
	}
	pages_close(&own);
	pages_close(&of_fork);
	return own.has_failed ? -1 : bytes;
}

static size_t read_some(int fd, uint64_t address, void *to, size_t bytes)
{
	size_t done = 0;

	for (ssize_t got; done < bytes; done += got)
		if ((got = pread(fd, (char *)to + done, bytes - done, (off_t)(address + done))) <=
		    0)
			break;
	return done;
}

static bool save_unforked(struct taking *taking, struct refusal *why)
{
	bool is_slow = taking->fork_directory < 0 && taking->page_map_bytes > QUICKLY_READ_BYTES &&
		       !taking->options->allows_long_pause &&
		       !taking->remote.threads->is_in_job_stop;
	int64_t bytes = is_slow ? taking->page_map_bytes : list_unforked(taking);
	const char *cause =
		taking->fork_directory < 0 ?
			taking->why_no_fork.text :
		taking->options->saves_all_shared ?
			"it holds blocks from shared memory, which a fork does not copy" :
			"it keeps memory from its children";

	if (bytes < 0)
		return refuse(why, "its page map in /proc cannot be read");
	if (bytes > QUICKLY_READ_BYTES && !taking->options->allows_long_pause &&
	    !taking->remote.threads->is_in_job_stop)
		return refuse(why,
			      "%s. So it stays paused while %s are read, about a "
			      "second for each GiB: --long-pause allows that",
			      cause, human_bytes(bytes).text);
	if (bytes > (taking->fork_directory < 0 ? 0 : SAVED_SHARED_BYTES) &&
	    bytes > fork_own_room())
		return refuse(why,
			      "%s, and the command has no room for %s of its memory: run the "
			      "command outside its cgroup, or raise the limit",
			      cause, human_bytes(bytes).text);
	for (size_t i = 0; i < taking->copy->span_count; i++) {
		struct copied_span *span = &taking->copy->spans[i];
		size_t size = span->end - span->start;

		/* A page that cannot be read, such as a guard page, stays zero. */
		span->saved = cli_must(calloc(1, size));
		for (size_t at = 0; at < size; at += os_page_bytes())
			at += read_some(taking->remote.memory_fd, span->start + at,
					span->saved + at, size - at);
	}
	return true;
}

static bool copy_stopped_process(struct taking *taking, struct refusal *why)
{
	struct process_copy *copy = taking->copy;
	bool is_still = taking->options->is_waiting && taking->remote.thread_count == 1;
	pid_t forked = 0;

	copy->threads = cli_must(calloc(taking->remote.thread_count, sizeof(*copy->threads)));
	for (size_t i = 0; i < taking->remote.thread_count; i++)
		copy_registers(&taking->remote.threads[i], &copy->threads[copy->thread_count++]);
	copy->regions = regions_read(taking->remote.directory,
				     taking->page_map_bytes > QUICK_PAGE_MAP_BYTES);
	copy->is_saved = cli_must(calloc(copy->regions.count + 1, sizeof(bool)));
	/* In a process that a signal has stopped, the thread that forks would stop too. */
	refuse(&taking->why_no_fork, "it is stopped");
	if (!taking->remote.threads->is_in_job_stop && !is_still)
		forked = fork_make(copy->fork, &taking->remote, &taking->why_no_fork);
	if (forked < 0)
		return refuse(why, "%s", taking->why_no_fork.text);
	taking->fork_directory = forked ? regions_open_process(forked) : -1;
	if (!is_still && !save_unforked(taking, why))
		return false;
	if (taking->options->while_paused)
		taking->options->while_paused(taking->options->context);
	/* Its memory is gone if it was killed meanwhile, or had called exec before the stop. */
	return (copy->regions.count &&
		remote_read(&taking->remote, taking->remote.threads->registers.pc, &(char){ 0 },
			    1)) ||
	       tracee_refuse(taking->remote.pid, ESRCH, why);
}

static bool pause_and_copy(void *context, struct refusal *why)
{
	struct taking *taking = context;
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);
	bool is_well = remote_stop_all(&taking->remote, why) && copy_stopped_process(taking, why);

	resume_all(&taking->remote);
	taking->copy->pause_ns = os_clock_ns(CLOCK_MONOTONIC) - start_ns;
	return is_well;
}

static int compare_spans(const void *a, const void *b)
{
	return ORDER(((const struct copied_span *)a)->start,
		     ((const struct copied_span *)b)->start);
}

/* A fork gets no page tables for shared memory, so those pages are listed from the process. */
static bool finish_copy(struct taking *taking, struct refusal *why)
{
	struct process_copy *copy = taking->copy;
	struct pagemap own = pages_open(taking->remote.directory);
	struct pagemap of_fork = pages_open(taking->fork_directory);
	int64_t bytes = 0;

	copy->memory_fd = taking->fork_directory < 0 ?
				  fcntl(taking->remote.memory_fd, F_DUPFD_CLOEXEC, 0) :
				  openat(taking->fork_directory, "mem", O_RDONLY | O_CLOEXEC);
	for (size_t i = 0; i < copy->thread_count; i++) {
		struct copied_thread *thread = &copy->threads[i];
		char *name = proc_read(thread->tid, "comm", NULL);

		snprintf(thread->name, sizeof(thread->name), "%.*s", (int)strcspn(name, "\n"),
			 name);
		free(name);
		thread->inner_tid = tracee_status((pid_t)thread->tid, "NSpid:");
	}
	for (size_t i = 0; i < copy->regions.count; i++) {
		const struct region *region = &copy->regions.list[i];

		if (!copy->is_saved[i] && may_hold_pointers(region))
			list_spans(taking, region->is_shared || of_fork.fd < 0 ? &own : &of_fork,
				   region, &bytes);
	}
	array_sort(copy->spans, copy->span_count, sizeof(*copy->spans), compare_spans);
	pages_close(&own);
	pages_close(&of_fork);
	return (copy->memory_fd >= 0 && !own.has_failed && !of_fork.has_failed) ||
	       refuse(why, "its memory cannot be read through /proc");
}

bool process_copy_take(int64_t pid, const struct copy_options *options, struct process_copy *copy,
		       struct refusal *why)
{
	struct taking taking = { .copy = copy, .options = options, .fork_directory = -1 };

	*copy = (struct process_copy){ .memory_fd = -1 };
	if (!remote_begin((pid_t)pid, &taking.remote, why))
		return false;
	taking.page_map_bytes = page_map_bytes(&taking.remote);
	copy->fork = fork_prepare(&taking.remote);
	bool is_well = remote_await_threads(&taking.remote, why) &&
		       tracer_run(pause_and_copy, &taking, why) && finish_copy(&taking, why);

	if (!is_well)
		process_copy_release(copy, why);
	os_close(taking.fork_directory);
	remote_end(&taking.remote);
	return is_well;
}

/* The first span that ends after the address, or NULL. */
static const struct copied_span *span_from(const struct process_copy *copy, uint64_t address)
{
	size_t above = array_first_above(copy->spans, copy->span_count, end, address);

	return above < copy->span_count ? &copy->spans[above] : NULL;
}

/*
 * Reads up to the end of a region or a saved span. process_vm_readv would be faster, but it pins
 * pages, for which the kernel gives the fork its own copy of each.
 */
static size_t read_piece(const struct process_copy *copy, uint64_t address, char *to, size_t bytes)
{
	const struct region *region = regions_find(&copy->regions, address);

	if (!region)
		return 0;
	bytes = bytes < region->end - address ? bytes : region->end - address;
	if (!copy->is_saved[region - copy->regions.list])
		return read_some(copy->memory_fd, address, to, bytes);
	const struct copied_span *span = span_from(copy, address);
	bool is_inside = span && span->start <= address;
	uint64_t end = !span ? region->end : is_inside ? span->end : span->start;

	bytes = bytes < end - address ? bytes : end - address;
	if (is_inside)
		memcpy(to, span->saved + (address - span->start), bytes);
	else if (*region->name == '/')
		return read_some(copy->memory_fd, address, to, bytes);
	else
		memset(to, 0, bytes);
	return bytes;
}

size_t process_copy_read(const struct process_copy *copy, uint64_t address, void *to, size_t bytes)
{
	size_t done = 0;

	for (size_t got; done < bytes; done += got)
		if (!(got = read_piece(copy, address + done, (char *)to + done, bytes - done)))
			break;
	return done;
}

bool process_copy_release(struct process_copy *copy, struct refusal *why)
{
	for (size_t i = 0; i < copy->thread_count; i++)
		free(copy->threads[i].words);
	for (size_t i = 0; i < copy->span_count; i++)
		free(copy->spans[i].saved);
	free(copy->threads);
	free(copy->spans);
	free(copy->is_saved);
	free(copy->regions.list);
	os_close(copy->memory_fd);
	return fork_end(copy->fork, why);
}
