/* Memory that is resident and is not live heap. The ledger has no history of it. */
#include <unistd.h>

#include "base/os.h"
#include "cli/common/proc.h"
#include "cli/explain/finders.h"

enum { LEAST_OUTSIDE_BYTES = 32 << 20, LEAST_GAIN_BYTES = 1 << 20 };
enum { WATCH_READINGS = 25, WATCH_INTERVAL_US = 100000 };

static int64_t part_bytes(const struct snapshot *snapshot, enum resident_part part)
{
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;

	if (snapshot->tables[TABLE_RESIDENT].count != RESIDENT_PARTS || rows[part].bytes < 0)
		return 0;
	return rows[part].bytes;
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

static void advise(const struct explanation *explanation, struct finding *finding, bool is_unused)
{
	if (is_unused)
		say(&finding->next_step,
		    "The program has freed it, so this is fragmentation. Try MALLOC_ARENA_MAX=2, malloc_trim or jemalloc.");
	else if (explanation->can_watch)
		say(&finding->next_step,
		    "Look among its mappings for a runtime's own heap, mapped files and thread stacks:");
	else
		say(&finding->next_step,
		    "Look for a runtime's own heap, mmap, files in tmpfs, and the other processes of its cgroup.");
	if (!is_unused && explanation->can_watch)
		say(&finding->next_command, "pmap -x %ld", explanation->pid);
}

/* An OOM kill at a limit that the heap was far from. */
static void find_unexplained_kill(struct explanation *explanation)
{
	int64_t limit = explanation->cgroup.limit_bytes;

	if (explanation->cgroup.new_kills <= 0 || limit == FIGURE_NULL ||
	    explanation->heap_bytes >= limit / 2)
		return;
	struct finding *finding = explanation_add(explanation, "outside_heap");

	say(&finding->text,
	    "Its heap was less than half of the limit, so the kill was mostly for other memory.");
	advise(explanation, finding, false);
}

void find_memory_outside_heap(struct explanation *explanation)
{
	const struct snapshot *snapshot = explanation->snapshot;
	int64_t live = part_bytes(snapshot, RESIDENT_LIVE_BLOCKS);
	int64_t ours = part_bytes(snapshot, RESIDENT_HEAPLEDGER);
	int64_t unused = part_bytes(snapshot, RESIDENT_ALLOCATOR_UNUSED);
	int64_t outside = unused + part_bytes(snapshot, RESIDENT_OTHER);
	int64_t resident = live + ours + outside;

	if (explanation->finding_count || explanation->state == STATE_EXITED)
		return;
	/* A process that does not call malloc gives no fresh sample. Each block has a header. */
	if (explanation->can_watch) {
		live = explanation->heap_bytes + 16 * snapshot_global(snapshot)->current_count;
		resident = proc_resident_bytes(explanation->pid);
		outside = resident == FIGURE_NULL ? 0 : resident - live;
	}
	if (outside < LEAST_OUTSIDE_BYTES || outside < live) {
		find_unexplained_kill(explanation);
		return;
	}
	struct finding *finding = explanation_add(explanation, "outside_heap");
	struct trend trend = explanation->can_watch ? watch_resident(explanation->pid) :
						      (struct trend){ TREND_UNKNOWN, 0, 0, 0 };
	bool is_unused = unused > outside / 2;

	finding->bytes = outside;
	say(&finding->text, "Most of its memory %s not live heap: about %s of the %s %s.",
	    explanation->can_watch ? "is" : "was", human_bytes(outside).text,
	    human_bytes(resident).text,
	    explanation->can_watch ? "that is resident" : "that was resident at the last sample");
	if (is_unused)
		say(&finding->text, "malloc holds about %s of that unused.",
		    human_bytes(unused).text);
	if (trend.kind != TREND_UNKNOWN)
		finding->bytes_per_second = trend.bytes_per_second;
	if (trend.kind == TREND_GROWING)
		say(&finding->text, "It grew by %s a second while this command watched it.",
		    human_bytes(trend.bytes_per_second).text);
	if (trend_of(explanation->global, TREND_COUNTED_ERROR_BYTES).kind == TREND_STEADY)
		say(&finding->text, "The heap itself is steady.");
	advise(explanation, finding, is_unused);
}
