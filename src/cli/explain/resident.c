/* Memory that is resident and is not live heap: what malloc holds unused, mappings, and the rest.
 */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/proc.h"
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"
#include "report/tables.h"

enum { LEAST_OUTSIDE_BYTES = 32 << 20, LEAST_GAIN_BYTES = 1 << 20 };
enum { WATCH_READINGS = 25, WATCH_INTERVAL_US = 100000 };

/* Our header, and about what malloc adds. */
enum { BLOCK_OVERHEAD_BYTES = 32 };

/* With so many 64 MiB heaps for threads, glibc's arenas are a likely part of the cause. */
enum { MANY_ARENA_HEAPS = 4 };

static double known(int64_t figure)
{
	return figure > 0 ? (double)figure : 0;
}

static struct phrase bytes_phrase(double bytes)
{
	return human_bytes((int64_t)fmin(bytes, 0x1p62));
}

struct coverage resident_coverage(const struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	int64_t time_ns = time_parse(total->resident_time);
	struct coverage coverage = { .resident = known(total->resident_bytes) };
	double heap = known(explanation->heap_bytes), mapped = known(total->mapped_bytes);

	if (explanation->has_parts) {
		coverage.heap = known(explanation_part(explanation, PART_HEAP_BLOCKS));
		coverage.mappings = known(explanation_part(explanation, PART_MAPPINGS));
		coverage.overhead = known(explanation_part(explanation, PART_HEAPLEDGER)) +
				    known(explanation->details.overhead_bytes);
		return coverage;
	}
	if (explanation->global.count && time_ns < explanation->end_ns) {
		heap = known(series_highest_between(explanation->global, time_ns, time_ns + 1));
		mapped = fmax(mapped, known(series_highest_between(mappings_series(explanation),
								   time_ns, time_ns + 1)));
	}
	coverage.heap = fmin(heap + known(total->inherited_bytes), coverage.resident);
	coverage.overhead = fmin(BLOCK_OVERHEAD_BYTES * (known(total->current_count) +
							 known(total->inherited_count)),
				 coverage.resident - coverage.heap);
	coverage.mappings = fmin(mapped, coverage.resident - coverage.heap - coverage.overhead);
	return coverage;
}

static bool uses(const struct explanation *explanation, const char *allocator)
{
	const char *name = table_variable(explanation->snapshot, "allocator");

	return name && !strncmp(name, allocator, strlen(allocator));
}

/* The library's own split tells of the time of its sample, so it serves only if little has changed.
 */
static double unused_by_last_sample(const struct explanation *explanation, struct coverage coverage)
{
	const struct table *table = &explanation->snapshot->tables[TABLE_RESIDENT];
	const struct resident_row *rows = table->rows;

	if (table->count == OUTSIDE_PARTS)
		return known(rows[PART_HEAP_UNUSED].bytes) - coverage.overhead / 2;
	if (table->count != RESIDENT_PARTS ||
	    fabs(known(rows[RESIDENT_LIVE_BLOCKS].bytes) - coverage.heap) > coverage.resident / 10)
		return 0;
	return fmin(known(rows[RESIDENT_ALLOCATOR_UNUSED].bytes) - coverage.overhead / 2,
		    coverage.resident - coverage.heap - coverage.overhead - coverage.mappings);
}

static void advise_on_unused(const struct explanation *explanation, struct finding *finding)
{
	if (uses(explanation, "jemalloc"))
		say(&finding->next_step,
		    "A few long-lived blocks keep whole pages in use. Allocate those apart from short-lived ones, or try MALLOC_CONF=narenas:2. In Redis, turn on activedefrag.");
	else if (!uses(explanation, "glibc"))
		say(&finding->next_step,
		    "Look for the allocator's setting that returns free pages, or try jemalloc.");
	else if (explanation->details.arena_heaps >= MANY_ARENA_HEAPS)
		say(&finding->next_step,
		    "glibc has made %ld heaps for its threads. Set MALLOC_ARENA_MAX=2, call malloc_trim(0) after large frees, or try jemalloc (heapledger run --jemalloc).",
		    explanation->details.arena_heaps);
	else
		say(&finding->next_step,
		    "glibc returns only the top of its heap unasked. Call malloc_trim(0) after large frees, or try jemalloc (heapledger run --jemalloc).");
}

void find_unused_heap(struct explanation *explanation)
{
	struct coverage coverage = resident_coverage(explanation);
	double unused = explanation->has_parts ?
				known(explanation_part(explanation, PART_HEAP_UNUSED)) -
					known(explanation->details.overhead_bytes) :
				unused_by_last_sample(explanation, coverage);
	bool is_returnable = known(explanation->details.returnable_bytes) > unused / 2;
	/* Without jemalloc's statistics, pages that it has yet to return look the same. */
	bool is_certain =
		!uses(explanation, "jemalloc") || explanation->details.fragmented_bytes > 0;

	if (explanation->state == STATE_EXITED || unused < LEAST_OUTSIDE_BYTES ||
	    unused < coverage.resident / 3)
		return;
	struct finding *finding = explanation_add(
		explanation, is_returnable || !is_certain ? "unreturned" : "fragmentation");

	finding->bytes = (int64_t)fmin(unused, 0x1p62);
	say(&finding->text, "malloc %s about %s unused, of the %s that %s resident.",
	    explanation->can_watch ? "holds" : "held", bytes_phrase(unused).text,
	    bytes_phrase(coverage.resident).text, explanation->can_watch ? "is" : "was");
	if (is_returnable || !is_certain) {
		say(&finding->text,
		    is_returnable ?
			    "These are free pages that jemalloc has yet to return." :
			    "That is free pages that jemalloc has yet to return, or fragmentation.");
		say(&finding->next_step,
		    "jemalloc returns pages only while the program allocates. Set MALLOC_CONF=background_thread:true, and for a quicker return add dirty_decay_ms:1000.");
		return;
	}
	say(&finding->text, "The program has freed it, so this is fragmentation and not a leak.");
	advise_on_unused(explanation, finding);
}

static struct trend watch_resident(int64_t pid)
{
	struct history_row epochs[WATCH_READINGS];

	for (size_t i = 0; i < WATCH_READINGS; i++) {
		epochs[i].start_ns = i ? epochs[i - 1].end_ns : os_clock_ns(CLOCK_MONOTONIC);
		epochs[i].low_bytes = epochs[i].high_bytes = proc_resident_bytes(pid);
		usleep(WATCH_INTERVAL_US);
		epochs[i].end_ns = os_clock_ns(CLOCK_MONOTONIC);
	}
	return trend_of((struct series){ epochs, WATCH_READINGS }, LEAST_GAIN_BYTES / 2);
}

static void advise(const struct explanation *explanation, struct finding *finding)
{
	if (!explanation->can_watch) {
		say(&finding->next_step,
		    "Look for thread stacks, mapped files, files in tmpfs, and the other processes of its cgroup.");
		return;
	}
	say(&finding->next_step, "See which ranges are resident:");
	say(&finding->next_command, "pmap -x %ld", explanation->pid);
}

/* An OOM kill at a limit that the process was far from. */
static void find_unexplained_kill(struct explanation *explanation)
{
	int64_t limit = explanation->cgroup.limit_bytes;

	if (explanation->cgroup.new_kills <= 0 || limit == FIGURE_NULL ||
	    explanation_held_bytes(explanation) >= limit / 2)
		return;
	struct finding *finding = explanation_add(explanation, "outside_heap");

	say(&finding->text,
	    "It held less than half of the limit, so the kill was mostly for other memory.");
	advise(explanation, finding);
}

static void say_largest_part(const struct explanation *explanation, struct finding *finding)
{
	int64_t stacks = explanation_part(explanation, PART_THREAD_STACKS);
	int64_t files = explanation_part(explanation, PART_FILES);

	if (stacks > finding->bytes / 4)
		say(&finding->text, "Thread stacks take %s.", human_bytes(stacks).text);
	if (files > finding->bytes / 4)
		say(&finding->text, "Code and other files take %s, which the kernel can reclaim.",
		    human_bytes(files).text);
}

static void say_watched_rate(const struct explanation *explanation, struct finding *finding)
{
	struct trend trend = watch_resident(explanation->pid);

	if (trend.kind != TREND_UNKNOWN)
		finding->bytes_per_second = trend.bytes_per_second;
	if (trend.kind == TREND_GROWING)
		say(&finding->text, "It grew by %s a second while this command watched it.",
		    human_bytes(trend.bytes_per_second).text);
}

void find_memory_outside_heap(struct explanation *explanation)
{
	struct coverage coverage = resident_coverage(explanation);
	double outside = coverage.resident - coverage.heap - coverage.overhead;
	double freed = known(snapshot_global(explanation->snapshot)->high_bytes) - coverage.heap;

	if (explanation->finding_count || explanation->state == STATE_EXITED)
		return;
	if (outside < LEAST_OUTSIDE_BYTES || outside < coverage.resident / 2) {
		find_unexplained_kill(explanation);
		return;
	}
	struct finding *finding = explanation_add(explanation, "outside_heap");

	finding->bytes = (int64_t)fmin(outside, 0x1p62);
	say(&finding->text, "Most of its memory %s not live heap: about %s of %s.",
	    explanation->can_watch ? "is" : "was", bytes_phrase(outside).text,
	    bytes_phrase(coverage.resident).text);
	if (explanation->can_watch)
		say_watched_rate(explanation, finding);
	if (trend_of(explanation->global, TREND_COUNTED_ERROR_BYTES).kind == TREND_STEADY)
		say(&finding->text, "The heap itself %s steady.",
		    explanation->can_watch ? "is" : "was");
	say_largest_part(explanation, finding);
	if (coverage.mappings > outside / 2) {
		say(&finding->text, "What it took by mmap or sbrk %s %s.",
		    explanation->has_parts ? "accounts for" : "can account for",
		    bytes_phrase(coverage.mappings).text);
		mappings_offer_largest(explanation, finding, (int64_t)(coverage.mappings / 100));
		mappings_advise(explanation, finding);
	} else if (!explanation->has_parts && freed > outside / 2) {
		say(&finding->text,
		    "The heap was once %s larger, so malloc has probably kept freed memory: fragmentation.",
		    bytes_phrase(freed).text);
		advise_on_unused(explanation, finding);
	} else {
		advise(explanation, finding);
	}
}
