#include "preload/dump/allocator_stats.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>

#include "base/os.h"
#include "count/create.h"
#include "ledger/note.h"
#include "preload/backend/header.h"
#include "preload/backend/mallctl.h"
#include "preload/backend/resolve.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"

#define ALL_ARENAS "stats.arenas.4096."

enum { SMALL, LARGE, HUGE };

/* What jemalloc calls huge when it is told to keep no arena for it. */
enum { DEFAULT_HUGE_BYTES = 8 << 20 };

enum { EPOCH_TRIES = 4 };

static const struct size_class_stats unknown_class = { -1, -1, -1, -1 };
static const char *jemalloc_version;

static bool uses_glibc(void)
{
	return (backend.ahead ? backend.ahead : backend.map) == backend.libc;
}

static const char *name_of(const struct link_map *map)
{
	return map->l_name[0] ? module_file_name(map->l_name) : config.executable;
}

static void warn_if_hidden(struct process *process)
{
	if (backend.valgrind || backend.ahead)
		note_set(process_ledger(process), NOTE_VARIABLE, "heap_hidden", "ON");
	if (backend.valgrind)
		process_warn(
			process, "hidden",
			"valgrind has taken over the heap, so nothing is counted: run without it");
	else if (backend.ahead == loader_first_module())
		process_warn(
			process, "hidden",
			"%s has an allocator built in, and only the calls that it passes on are counted: use a build with the system's malloc or a shared jemalloc",
			name_of(backend.ahead));
	else if (backend.ahead && loader_symbol(backend.ahead, "__sanitizer_print_stack_trace"))
		process_warn(process, "hidden",
			     "%s is a sanitizer, which must own the heap: use a build without",
			     name_of(backend.ahead));
	else if (backend.ahead)
		process_warn(
			process, "hidden",
			"%s is loaded before heapledger, and only the calls that it passes on are counted: put libheapledger.so first in LD_PRELOAD",
			name_of(backend.ahead));
}

void allocator_describe(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	const char *name = name_of(backend.ahead ? backend.ahead : backend.map), *version = "";

	if (backend.mallctl) {
		name = "jemalloc";
		version = jemalloc_version ? jemalloc_version : "";
	} else if (uses_glibc()) {
		name = "glibc";
		version = gnu_get_libc_version();
	}
	note_set(ledger, NOTE_VARIABLE, "allocator", name);
	note_set(ledger, NOTE_VARIABLE, "allocator_version", version);
	note_set(ledger, NOTE_VARIABLE, "jemalloc_detected", backend.mallctl ? "ON" : "OFF");
	profile_describe(process);
	warn_if_hidden(process);
}

void allocator_introduce(struct process *process)
{
	if (mallctl_read("version", &jemalloc_version, sizeof(jemalloc_version)))
		note_set(process_ledger(process), NOTE_VARIABLE, "allocator_version",
			 jemalloc_version);
	profile_introduce(process);
}

/* A size_t or uint64_t, or -1. */
static int64_t PRINTF_LIKE(1) read_figure(const char *format, ...)
{
	char name[96];
	struct writer out = writer_fixed(name, sizeof(name));
	uint64_t value;
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&out, format, arguments);
	va_end(arguments);
	return mallctl_read(name, &value, sizeof(value)) ? (int64_t)value : -1;
}

static struct size_class_stats read_class(const char *type)
{
	return (struct size_class_stats){ read_figure(ALL_ARENAS "%s.allocated", type),
					  read_figure(ALL_ARENAS "%s.nmalloc", type),
					  read_figure(ALL_ARENAS "%s.ndalloc", type),
					  read_figure(ALL_ARENAS "%s.nrequests", type) };
}

/* What is unknown in a part is unknown in the sum. */
static void add_figure(int64_t *sum, int64_t part, int64_t times)
{
	*sum = *sum < 0 || part < 0 ? -1 : *sum + part * times;
}

static void add_class(struct size_class_stats *sum, struct size_class_stats part, int64_t times)
{
	add_figure(&sum->allocated, part.allocated, times);
	add_figure(&sum->nmalloc, part.nmalloc, times);
	add_figure(&sum->ndalloc, part.ndalloc, times);
	add_figure(&sum->nrequests, part.nrequests, times);
}

/*
 * jemalloc 5 has no huge class any more: it is the large classes from the oversize threshold up.
 * Each read takes a lock, so we stop once all the `large_blocks` that there ever were are found.
 */
static struct size_class_stats read_huge(int64_t large_blocks)
{
	int64_t threshold = read_figure("opt.oversize_threshold");
	struct size_class_stats huge = { 0 };
	unsigned count;

	if (large_blocks < 0 || !mallctl_read("arenas.nlextents", &count, sizeof(count)))
		return unknown_class;
	if (threshold <= 0)
		threshold = DEFAULT_HUGE_BYTES;
	for (unsigned i = 0; i < count && large_blocks > 0; i++) {
		int64_t size = read_figure("arenas.lextent.%u.size", i);
		struct size_class_stats one = { 0 };

		one.nmalloc = read_figure(ALL_ARENAS "lextents.%u.nmalloc", i);
		if (one.nmalloc < 0 || size < 0)
			return unknown_class;
		large_blocks -= one.nmalloc;
		if (!one.nmalloc || size < threshold)
			continue;
		add_figure(&one.allocated, read_figure(ALL_ARENAS "lextents.%u.curlextents", i),
			   size);
		one.ndalloc = read_figure(ALL_ARENAS "lextents.%u.ndalloc", i);
		one.nrequests = read_figure(ALL_ARENAS "lextents.%u.nrequests", i);
		add_class(&huge, one, 1);
	}
	return huge;
}

/* Returns false if the program refreshed the figures while they were being read. */
static bool read_epoch(struct allocator_stats *stats)
{
	uint64_t epoch = 1;
	size_t size = sizeof(epoch);

	if (backend.mallctl("epoch", &epoch, &size, &epoch, size) != 0)
		return true;
	stats->allocated = read_figure("stats.allocated");
	stats->active = read_figure("stats.active");
	stats->mapped = read_figure("stats.mapped");
	stats->resident = read_figure("stats.resident");
	stats->retained = read_figure("stats.retained");
	stats->metadata = read_figure("stats.metadata");
	stats->has_classes = true;
	stats->classes[SMALL] = read_class("small");
	stats->classes[LARGE] = read_class("large");
	stats->classes[HUGE] = read_huge(stats->classes[LARGE].nmalloc);
	add_class(&stats->classes[LARGE], stats->classes[HUGE], -1);
	return read_figure("epoch") == (int64_t)epoch;
}

/* Classes from different moments would not add up, and "large" could be nonsense. */
static void read_jemalloc(struct allocator_stats *stats)
{
	for (int try = 0; try < EPOCH_TRIES; try++)
		if (read_epoch(stats))
			return;
	for (int i = 0; i < SIZE_CLASSES; i++)
		stats->classes[i] = unknown_class;
}

static void read_glibc(struct allocator_stats *stats)
{
	struct mallinfo2 info = mallinfo2();

	stats->allocated = (int64_t)(info.uordblks + info.hblkhd);
	stats->mapped = (int64_t)(info.arena + info.hblkhd);
}

/* The fields are in pages: size, resident, and the part of that which is files or shared. */
static void read_kernel(struct allocator_stats *stats)
{
	int64_t fields[3] = { 0 };
	char text[128];
	const char *at = text;

	if (os_read_file("/proc/thread-self/statm", text, sizeof(text)) <= 0)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++, at += *at == ' ')
		for (; *at >= '0' && *at <= '9'; at++)
			fields[i] = fields[i] * 10 + (*at - '0');
	stats->process_resident_bytes = fields[1] * (int64_t)os_page_bytes();
	stats->process_anonymous_bytes = (fields[1] - fields[2]) * (int64_t)os_page_bytes();
}

static void read_stats(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	struct allocator_stats stats = note_unknown_allocator_stats();

	if (backend.mallctl)
		read_jemalloc(&stats);
	else if (uses_glibc())
		read_glibc(&stats);
	amount live = ledger_live(ledger);

	stats.live_bytes = live[BYTES];
	stats.header_bytes = live[COUNT] * HEADER_BYTES;
	/* Blocks that were inherited, or that bypass us, are live too. Only the allocator knows. */
	if ((ledger->view.header->is_forked || backend.ahead) &&
	    stats.allocated - stats.header_bytes > stats.live_bytes)
		stats.live_bytes = stats.allocated - stats.header_bytes;
	stats.ledger_bytes = (int64_t)ledger->view.header->used * LEDGER_UNIT_BYTES;
	read_kernel(&stats);
	stats.time_ns = os_clock_ns(CLOCK_REALTIME);
	note_set_allocator_stats(ledger, &stats);
}

/* glibc walks every free list under a lock, which on a fragmented heap stalls the program. */
static void read_stats_and_set_limit(struct process *process)
{
	enum { QUICK_NS = 10000000, REST_PER_WORK = 10 };
	int64_t start_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	read_stats(process);
	int64_t work_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

	if (work_ns > QUICK_NS)
		process->next_stats_ns = os_clock_ns(CLOCK_MONOTONIC) + REST_PER_WORK * work_ns;
}

bool allocator_stats_refresh(struct process *process, enum stats_policy stats_policy)
{
	if (stats_policy == STATS_SKIP || process->heap_may_be_locked ||
	    (stats_policy == STATS_RATE_LIMITED &&
	     os_clock_ns(CLOCK_MONOTONIC) < process->next_stats_ns))
		return true;
	if (atomic_exchange(&process->is_reading_stats, true))
		return false;
	struct tls_pause pause = tls_pause(MODE_INTERNAL);
	int saved_errno = errno;

	if (uses_glibc())
		read_stats_and_set_limit(process);
	else
		read_stats(process);
	errno = saved_errno;
	tls_resume(pause);
	process->is_reading_stats = false;
	return true;
}
