#include "preload/dump/allocator_stats.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>

#include "base/os.h"
#include "count/create.h"
#include "ledger/note.h"
#include "ledger/request.h"
#include "preload/backend/layout.h"
#include "preload/backend/mallctl.h"
#include "preload/backend/resolve.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/jemalloc_stats.h"
#include "preload/dump/resident.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"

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
	if (backend.valgrind || backend.ahead || backend.native_api_user)
		note_set(process_ledger(process), NOTE_VARIABLE, "heap_hidden", "ON");
	if (backend.valgrind)
		process_warn(
			process, "hidden",
			"valgrind has taken over the heap, so nothing is counted: run without it");
	else if (backend.native_api_user)
		process_warn(
			process, "hidden",
			"nothing is counted, because %s calls %s, which bypasses the headers of blocks: set HEAPLEDGER_MODE=light",
			name_of(backend.native_api_user), backend.native_api_symbol);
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
	profile_publish_state(process);
	warn_if_hidden(process);
}

void allocator_introduce(struct process *process)
{
	if (mallctl_read("version", &jemalloc_version, sizeof(jemalloc_version)))
		note_set(process_ledger(process), NOTE_VARIABLE, "allocator_version",
			 jemalloc_version);
	profile_init(process);
}

static void read_glibc(struct allocator_stats *stats)
{
	struct mallinfo2 info = mallinfo2();

	stats->allocated = (int64_t)(info.uordblks + info.hblkhd);
	stats->mapped = (int64_t)(info.arena + info.hblkhd);
}

/*
 * mallinfo2 follows every free chunk under the arenas' locks, which can take 300 ns for each. There
 * cannot be many more of them than the most blocks that were ever live at once.
 */
bool allocator_stats_are_cheap(const struct process *process)
{
	enum { FEW_BLOCKS = 30000 };
	const struct ledger *ledger = &process->store.ledger;
	const struct ledger_header *header = ledger->view.header;
	int64_t frees = header->inherited_free.of[COUNT];
	const struct bucket *bucket;

	if (!uses_glibc())
		return true;
	if (config.is_attached)
		return false;
	if (header->is_forked && (!process->inherited_small_heap || frees > FEW_BLOCKS))
		return false;
	if (!header->reset_epoch && ledger->global_row->high.of[COUNT] <= FEW_BLOCKS)
		return true;
	/* Nor can there be more than there were frees, and gaps left before aligned blocks. */
	_Static_assert((int)MANY_ALIGNED_BLOCKS > FEW_BLOCKS, "the count goes far enough");
	frees += layout_aligned_count();
	view_each(&ledger->view, RECORD_BUCKET, bucket) {
		frees += 1 + bucket->free.of[COUNT] + bucket->removals.by_others.of[COUNT] +
			 bucket->removals.late.of[COUNT] + bucket->removals.orphans_freed.of[COUNT];
		if (frees > FEW_BLOCKS)
			return false;
	}
	return true;
}

/* Adding up a very large ledger would stall the program, and its reservation is close enough. */
static amount live_roughly(const struct ledger *ledger)
{
	enum { MANY_BUCKETS = 10000 };
	const struct bucket *newest = view_newest(&ledger->view, RECORD_BUCKET);

	return newest->record.serial < MANY_BUCKETS ? ledger_live(ledger) :
						      amount_load(&ledger->global_row->reserved);
}

static void read_stats(struct process *process, bool insists)
{
	struct ledger *ledger = process_ledger(process);
	struct allocator_stats stats = note_unknown_allocator_stats();

	if (backend.mallctl)
		jemalloc_stats_read(&stats);
	else if (uses_glibc() && (insists || allocator_stats_are_cheap(process)))
		read_glibc(&stats);
	amount live = live_roughly(ledger);

	stats.live_bytes = live[BYTES];
	stats.header_bytes = backend.is_light ? 0 : live[COUNT] * HEADER_BYTES;
	/* Blocks that were inherited, or that bypass us, are live too. Only the allocator knows. */
	if ((ledger->view.header->is_forked || backend.ahead || config.is_attached) &&
	    stats.allocated - stats.header_bytes > stats.live_bytes)
		stats.live_bytes = stats.allocated - stats.header_bytes;
	stats.ledger_bytes = (int64_t)ledger->view.header->used * LEDGER_UNIT_BYTES;
	struct resident resident = resident_note(process);

	stats.process_resident_bytes = resident.bytes;
	stats.process_anonymous_bytes = resident.anonymous_bytes;
	stats.time_ns = os_clock_ns(CLOCK_REALTIME);
	note_set_allocator_stats(ledger, &stats);
}

/* glibc walks every free list under a lock, which on a fragmented heap stalls the program. */
static void read_stats_and_set_limit(struct process *process)
{
	enum { QUICK_NS = 10000000, REST_PER_WORK = 10 };
	int64_t start_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	read_stats(process, true);
	int64_t work_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

	if (work_ns > QUICK_NS)
		process->next_stats_ns = os_clock_ns(CLOCK_MONOTONIC) + REST_PER_WORK * work_ns;
}

bool allocator_stats_refresh(struct process *process, enum stats_policy policy)
{
	const struct ledger_view *view = &process_ledger(process)->view;

	if (policy == STATS_SKIP || process->heap_may_be_locked ||
	    (policy == STATS_RATE_LIMITED && os_clock_ns(CLOCK_MONOTONIC) < process->next_stats_ns))
		return true;
	if (atomic_exchange(&process->is_reading_stats, true))
		return false;
	struct tls_pause pause = tls_pause(MODE_INTERNAL);
	int saved_errno = errno;

	/* The request is taken first, so that one which comes during the reading stays pending. */
	unsigned taken = request_take(view, REQUEST_ALLOCATOR_STATS | REQUEST_INSIST);

	if (uses_glibc() && (policy == STATS_INSIST || taken & REQUEST_INSIST))
		read_stats_and_set_limit(process);
	else
		read_stats(process, false);
	request_finish(view, taken);
	errno = saved_errno;
	tls_resume(pause);
	process->is_reading_stats = false;
	return true;
}
