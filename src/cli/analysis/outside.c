/* Resident memory that is not heap: mappings, thread stacks, files and the rest. */
#include <unistd.h>

#include "base/os.h"
#include "cli/explain/coverage.h"
#include "cli/explain/finders.h"
#include "cli/explain/mappings.h"
#include "cli/os/proc.h"

enum { LEAST_GAIN_BYTES = 1 << 20, WATCH_READINGS = 25, WATCH_INTERVAL_US = 100000 };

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

	if (explanation->finding_count || explanation->cgroup.new_kills <= 0 ||
	    limit == FIGURE_NULL || explanation_held_bytes(explanation) >= limit / 2)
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

static bool is_most(double bytes, double resident)
{
	return bytes >= LEAST_OUTSIDE_BYTES && bytes >= resident / 2;
}

static bool is_explained(const struct explanation *explanation, double bytes)
{
	static const char *const kinds[] = { "mapping_growth", "fragmentation", "unreturned",
					     "outside_heap" };

	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		const struct finding *finding = explanation_find(explanation, kinds[i]);

		bytes -= finding ? 2 * known(finding->bytes) : 0;
	}
	return bytes <= 0 || explanation_find(explanation, "threads");
}

/* What grows is the more urgent, so it stays the answer unless it is under a tenth as large. */
static struct finding *add_in_order(struct explanation *explanation, const char *kind, double bytes)
{
	bool leads = explanation->finding_count && known(explanation->findings->bytes) < bytes / 10;
	struct finding *finding = explanation_add(explanation, kind);

	finding->bytes = whole_bytes(bytes);
	for (; leads && finding > explanation->findings; finding--) {
		struct finding earlier = finding[-1];

		finding[-1] = *finding;
		*finding = earlier;
	}
	return finding;
}

/* Python's arenas are the usual cause, and without mappings nothing else can show them. */
static void advise_without_holders(const struct explanation *explanation, struct finding *finding)
{
	if (snapshot_global(explanation->snapshot)->mapped_bytes != FIGURE_NULL ||
	    !mappings_advise_on_python(explanation, finding))
		advise(explanation, finding);
}

void find_memory_outside_heap(struct explanation *explanation)
{
	struct coverage coverage = coverage_of(explanation);
	double outside = coverage.resident - coverage.heap - coverage.overhead;
	double freed = known(snapshot_global(explanation->snapshot)->high_bytes) - coverage.heap;
	const char *is = explanation->can_watch ? "is" : "was";

	if (explanation->state == STATE_EXITED || !coverage_has_whole_heap(explanation))
		return;
	if (!is_most(outside, coverage.resident)) {
		find_unexplained_kill(explanation);
		return;
	}
	if (is_explained(explanation, outside))
		return;
	struct finding *finding = add_in_order(explanation, "outside_heap", outside);

	say(&finding->text, "Most of its memory %s not live heap: about %s of %s.", is,
	    human_bytes(finding->bytes).text, human_bytes(whole_bytes(coverage.resident)).text);
	if (explanation->can_watch && explanation->finding_count == 1)
		say_watched_rate(explanation, finding);
	if (trend_of(explanation->global, TREND_COUNTED_ERROR_BYTES).kind == TREND_STEADY)
		say(&finding->text, "The heap itself %s steady.", is);
	say_largest_part(explanation, finding);
	if (!explanation->has_parts && freed > outside / 2)
		say(&finding->text, "The heap was once %s larger, and malloc may have kept that.",
		    human_bytes(whole_bytes(freed)).text);
	if (coverage.mappings <= outside / 2) {
		advise_without_holders(explanation, finding);
		return;
	}
	say(&finding->text, "What it took by mmap or sbrk %s %s.",
	    explanation->has_parts ? "accounts for" : "can account for",
	    human_bytes(whole_bytes(coverage.mappings)).text);
	mappings_offer_largest(explanation, finding, whole_bytes(coverage.mappings / 100));
	mappings_advise(explanation, finding);
}

/* A program that has cleaned up, as Python does at exit, has only its peaks to show. */
void find_peak_outside_heap(struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	double heap = known(total->high_bytes) + known(total->inherited_bytes) +
		      known(total->inherited_free_bytes);
	double blocks = known(total->high_count) + known(total->inherited_count) +
			known(total->inherited_free_count);
	double outside = known(total->high_resident_bytes) - heap - BLOCK_OVERHEAD_BYTES * blocks;

	if (explanation->snapshot->reset_ns || !coverage_has_whole_heap(explanation) ||
	    !is_most(outside, known(total->high_resident_bytes)) ||
	    is_explained(explanation, outside))
		return;
	struct finding *finding = explanation->state == STATE_EXITED ?
					  add_in_order(explanation, "outside_peak", outside) :
					  explanation_add(explanation, "outside_peak");
	int64_t mapped = series_highest_between(mappings_series(explanation), 0, INT64_MAX);

	finding->bytes = whole_bytes(outside);
	say(&finding->text, "Most of its peak was not heap: RSS reached %s, and the heap only %s.",
	    human_bytes(total->high_resident_bytes).text, human_bytes(whole_bytes(heap)).text);
	if (known(mapped) > outside / 2) {
		say(&finding->text, "What it took by mmap or sbrk reached %s.",
		    human_bytes(mapped).text);
		mappings_offer_highest(explanation, finding, mapped / 100);
	}
	if (!mappings_advise_on_python(explanation, finding))
		say(&finding->next_step,
		    "Ask again while it holds that memory, or record it with heapledger run --html.");
}
