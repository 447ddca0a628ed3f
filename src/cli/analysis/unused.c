/* What the program has freed and malloc keeps resident. */
#include <string.h>

#include "cli/explain/coverage.h"
#include "cli/explain/finders.h"
#include "report/tables.h"

/* With so many 64 MiB heaps for threads, glibc's arenas are a likely part of the cause. */
enum { MANY_ARENA_HEAPS = 4 };

static bool uses(const struct explanation *explanation, const char *allocator)
{
	const char *name = table_variable(explanation->snapshot, "allocator");

	return name && !strncmp(name, allocator, strlen(allocator));
}

/*
 * Without the parts, this is what neither the heap nor the mappings can cover, as far as the heap
 * has shrunk since its peak.
 */
static double estimate_unused(const struct explanation *explanation, struct coverage coverage)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	const struct table *table = &explanation->snapshot->tables[TABLE_RESIDENT];
	const struct resident_row *rows = table->rows;
	double freed = known(total->high_bytes) - known(total->high_realloc_bytes) +
		       known(total->inherited_bytes) + known(total->inherited_free_bytes) -
		       coverage.heap;

	if (table->count == OUTSIDE_PARTS)
		return known(rows[PART_HEAP_UNUSED].bytes) - coverage.overhead / 2;
	if (total->mapped_bytes == FIGURE_NULL)
		return 0;
	return fmin(freed,
		    coverage.resident - coverage.heap - coverage.overhead - coverage.mappings);
}

static void say_fragmented(const struct explanation *explanation, struct finding *finding)
{
	say(&finding->text, "The program has freed it, so this is fragmentation and not a leak.");
	if (uses(explanation, "jemalloc"))
		say(&finding->next_step,
		    "A few long-lived blocks keep whole pages in use. Allocate those apart from short-lived ones, or try MALLOC_CONF=narenas:2. In Redis, turn on activedefrag.");
	else if (explanation->details.arena_heaps >= MANY_ARENA_HEAPS)
		say(&finding->next_step,
		    "glibc has made %ld heaps for its threads. Set MALLOC_ARENA_MAX=2, call malloc_trim(0) after large frees, or try jemalloc (heapledger run --jemalloc).",
		    explanation->details.arena_heaps);
	else
		say(&finding->next_step,
		    "glibc returns only the top of its heap unasked. Call malloc_trim(0) after large frees, or try jemalloc (heapledger run --jemalloc).");
}

static void say_unreturned(const struct explanation *explanation, struct finding *finding,
			   bool is_certain)
{
	bool is_jemalloc = uses(explanation, "jemalloc");
	const char *allocator = is_jemalloc ? "jemalloc" : "the allocator";
	const struct resident_details *details = &explanation->details;

	if (is_certain && details->fragmented_bytes > finding->bytes / 10)
		say(&finding->text,
		    "Of that, %s is free pages that %s has yet to return, and %s is gaps between live blocks.",
		    human_bytes(details->returnable_bytes).text, allocator,
		    human_bytes(details->fragmented_bytes).text);
	else
		say(&finding->text, "These are free pages that %s has yet to return%s.", allocator,
		    is_certain ? "" : ", or gaps between live blocks");
	if (is_jemalloc)
		say(&finding->next_step,
		    "jemalloc returns pages only while the program allocates. Set MALLOC_CONF=background_thread:true, and for a quicker return add dirty_decay_ms:1000.");
	else
		say(&finding->next_step,
		    "Look for the allocator's setting that returns free pages sooner.");
}

void find_unused_heap(struct explanation *explanation)
{
	const struct resident_details *details = &explanation->details;
	struct coverage coverage = coverage_of(explanation);
	bool is_measured = explanation->snapshot->tables[TABLE_RESIDENT].count == OUTSIDE_PARTS;
	double unused = explanation->has_parts ?
				known(explanation_part(explanation, PART_HEAP_UNUSED)) -
					known(details->overhead_bytes) :
				estimate_unused(explanation, coverage);
	bool is_returnable = known(details->returnable_bytes) > unused / 2;
	/* Other allocators return pages later, and only their statistics tell those from gaps. */
	bool is_fragmented = uses(explanation, "glibc") ||
			     (known(details->fragmented_bytes) > 0 && !is_returnable);

	if (explanation->state == STATE_EXITED || !coverage_has_whole_heap(explanation) ||
	    unused < LEAST_OUTSIDE_BYTES || unused < coverage.resident / 3)
		return;
	struct finding *finding =
		explanation_add(explanation, is_fragmented ? "fragmentation" : "unreturned");

	finding->bytes = whole_bytes(unused);
	say(&finding->text, "malloc %s%s about %s unused, of the %s that %s resident.",
	    is_measured ? "" : "probably ", explanation->can_watch ? "holds" : "held",
	    human_bytes(finding->bytes).text, human_bytes(whole_bytes(coverage.resident)).text,
	    explanation->can_watch ? "is" : "was");
	if (is_fragmented)
		say_fragmented(explanation, finding);
	else
		say_unreturned(explanation, finding, is_returnable);
}
