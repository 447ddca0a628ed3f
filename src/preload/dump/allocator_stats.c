#include "preload/dump/allocator_stats.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>

#include "base/os.h"
#include "ledger/note.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/state/config.h"

#define ALL_ARENAS "stats.arenas.4096."

enum { SMALL, LARGE, HUGE };

/* What jemalloc calls huge when it is told to keep no arena for it. */
enum { DEFAULT_HUGE_BYTES = 8 << 20 };

enum { EPOCH_TRIES = 4 };

static const struct sample_class unknown_class = { -1, -1, -1, -1 };
static const char *jemalloc_version;

bool allocator_read(const char *name, void *value, size_t size)
{
	size_t got = size;

	return backend.mallctl && backend.mallctl(name, value, &got, NULL, 0) == 0 && got == size;
}

static bool uses_glibc(void)
{
	return (backend.ahead ? backend.ahead : backend.map) == backend.libc;
}

static const char *name_of(const struct link_map *map)
{
	return map->l_name[0] ? module_file_name(map->l_name) : settings.executable;
}

static void warn_if_hidden(struct process *process)
{
	if (backend.valgrind || backend.ahead)
		note_set(process_ledger(process), NOTE_VARIABLE, "heap_hidden", "ON");
	if (backend.valgrind)
		process_warn(
			process, "hidden",
			"valgrind has taken over the heap, so nothing is counted: run without it");
	else if (backend.ahead == module_first())
		process_warn(
			process, "hidden",
			"%s has an allocator built in, and only the calls that it passes on are counted: use a build with the system's malloc or a shared jemalloc",
			name_of(backend.ahead));
	else if (backend.ahead && module_symbol(backend.ahead, "__sanitizer_print_stack_trace"))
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
	if (allocator_read("version", &jemalloc_version, sizeof(jemalloc_version)))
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
	return allocator_read(name, &value, sizeof(value)) ? (int64_t)value : -1;
}

static struct sample_class read_class(const char *type)
{
	return (struct sample_class){ read_figure(ALL_ARENAS "%s.allocated", type),
				      read_figure(ALL_ARENAS "%s.nmalloc", type),
				      read_figure(ALL_ARENAS "%s.ndalloc", type),
				      read_figure(ALL_ARENAS "%s.nrequests", type) };
}

/* What is unknown in a part is unknown in the sum. */
static void add_figure(int64_t *sum, int64_t part, int64_t times)
{
	*sum = *sum < 0 || part < 0 ? -1 : *sum + part * times;
}

static void add_class(struct sample_class *sum, struct sample_class part, int64_t times)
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
static struct sample_class read_huge(int64_t large_blocks)
{
	int64_t threshold = read_figure("opt.oversize_threshold");
	struct sample_class huge = { 0 };
	unsigned count;

	if (large_blocks < 0 || !allocator_read("arenas.nlextents", &count, sizeof(count)))
		return unknown_class;
	if (threshold <= 0)
		threshold = DEFAULT_HUGE_BYTES;
	for (unsigned i = 0; i < count && large_blocks > 0; i++) {
		int64_t size = read_figure("arenas.lextent.%u.size", i);
		struct sample_class one = { 0 };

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
static bool read_epoch(struct sample *sample)
{
	uint64_t epoch = 1;
	size_t size = sizeof(epoch);

	if (backend.mallctl("epoch", &epoch, &size, &epoch, size) != 0)
		return true;
	sample->allocated = read_figure("stats.allocated");
	sample->active = read_figure("stats.active");
	sample->mapped = read_figure("stats.mapped");
	sample->resident = read_figure("stats.resident");
	sample->retained = read_figure("stats.retained");
	sample->metadata = read_figure("stats.metadata");
	sample->has_classes = true;
	sample->classes[SMALL] = read_class("small");
	sample->classes[LARGE] = read_class("large");
	sample->classes[HUGE] = read_huge(sample->classes[LARGE].nmalloc);
	add_class(&sample->classes[LARGE], sample->classes[HUGE], -1);
	return read_figure("epoch") == (int64_t)epoch;
}

/* Classes from different moments would not add up, and "large" could be nonsense. */
static void sample_jemalloc(struct sample *sample)
{
	for (int try = 0; try < EPOCH_TRIES; try++)
		if (read_epoch(sample))
			return;
	for (int i = 0; i < SIZE_CLASSES; i++)
		sample->classes[i] = unknown_class;
}

static void sample_glibc(struct sample *sample)
{
	struct mallinfo2 info = mallinfo2();

	sample->allocated = (int64_t)(info.uordblks + info.hblkhd);
	sample->mapped = (int64_t)(info.arena + info.hblkhd);
}

/* The fields are in pages: size, resident, and the part of that which is files or shared. */
static void sample_kernel(struct sample *sample)
{
	int64_t fields[3] = { 0 };
	char text[128];
	const char *at = text;

	if (os_read_file("/proc/thread-self/statm", text, sizeof(text)) <= 0)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++, at += *at == ' ')
		for (; *at >= '0' && *at <= '9'; at++)
			fields[i] = fields[i] * 10 + (*at - '0');
	sample->process_resident_bytes = fields[1] * (int64_t)os_page_bytes();
	sample->process_anonymous_bytes = (fields[1] - fields[2]) * (int64_t)os_page_bytes();
}

static void take_sample(struct process *process)
{
	struct ledger *ledger = process_ledger(process);
	struct sample sample = note_unknown_sample();

	if (backend.mallctl)
		sample_jemalloc(&sample);
	else if (uses_glibc())
		sample_glibc(&sample);
	amount live = ledger_live(ledger);

	sample.live_bytes = live[BYTES];
	sample.header_bytes = live[COUNT] * HEADER_BYTES;
	/* Blocks that were inherited, or that bypass us, are live too. Only the allocator knows. */
	if ((ledger->view.header->is_forked || backend.ahead) &&
	    sample.allocated - sample.header_bytes > sample.live_bytes)
		sample.live_bytes = sample.allocated - sample.header_bytes;
	sample.ledger_bytes = (int64_t)ledger->view.header->used * LEDGER_UNIT_BYTES;
	sample_kernel(&sample);
	sample.time_ns = os_clock_ns(CLOCK_REALTIME);
	note_set_sample(ledger, &sample);
}

/* glibc walks every free list under a lock, which on a fragmented heap stalls the program. */
static void take_timed_sample(struct process *process)
{
	enum { QUICK_NS = 10000000, REST_PER_WORK = 10 };
	int64_t start_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	take_sample(process);
	int64_t work_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

	if (work_ns > QUICK_NS)
		process->next_sample_ns = os_clock_ns(CLOCK_MONOTONIC) + REST_PER_WORK * work_ns;
}

bool allocator_sample(struct process *process, enum sampling sampling)
{
	if (sampling == SAMPLE_NOT || process->heap_may_be_locked ||
	    (sampling == SAMPLE_IF_RESTED &&
	     os_clock_ns(CLOCK_MONOTONIC) < process->next_sample_ns))
		return true;
	if (atomic_exchange(&process->is_sampling, true))
		return false;
	struct caller_pause pause = caller_pause(CALLER_INTERNAL);
	int saved_errno = errno;

	if (uses_glibc())
		take_timed_sample(process);
	else
		take_sample(process);
	errno = saved_errno;
	caller_resume(pause);
	process->is_sampling = false;
	return true;
}
