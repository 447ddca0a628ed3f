/* What the program has freed and malloc keeps resident. */
#include "cli/analysis/finders.h"

/* Fewer arenas help only where each keeps its own peak, so that their sum is far above the heap's.
 */
static bool is_kept_by_arenas(const struct verdict *verdict)
{
	return verdict->coverage.unused > 2.5 * freed_since_peak(verdict) &&
	       freed_by_threads(verdict->snapshot) > verdict->coverage.unused / 2;
}

static bool is_returnable(const struct verdict *verdict)
{
	const struct resident_details *details = verdict->snapshot->resident_details;

	return details && known(details->returnable_bytes) > verdict->coverage.unused / 2;
}

/* Other allocators than glibc return pages later, and only their statistics tell those from gaps.
 */
static bool is_fragmented(const struct verdict *verdict)
{
	const struct resident_details *details = verdict->snapshot->resident_details;

	return snapshot_uses_allocator(verdict->snapshot, "glibc") ||
	       (details && details->fragmented_bytes > 0 && !is_returnable(verdict));
}

void advise_on_unused(const struct verdict *verdict, struct finding *finding)
{
	bool is_jemalloc = snapshot_uses_allocator(verdict->snapshot, "jemalloc");
	struct writer *step = &finding->next_step;

	if (!is_fragmented(verdict)) {
		say(step,
		    is_jemalloc ?
			    "jemalloc returns pages only while the program allocates. Set MALLOC_CONF=background_thread:true, and for a quicker return add dirty_decay_ms:1000." :
			    "Look for the allocator's setting that returns free pages sooner.");
		return;
	}
	if (is_jemalloc)
		say(step,
		    "A few long-lived blocks keep whole pages in use. Allocate those apart from short-lived ones, or try MALLOC_CONF=narenas:2. In Redis, turn on activedefrag.");
	else if (is_kept_by_arenas(verdict))
		say(step,
		    "Each of glibc's arenas keeps what its threads once needed. Call malloc_trim(0) after large frees, or try MALLOC_ARENA_MAX=2 or jemalloc (heapledger run --jemalloc).");
	else
		say(step,
		    "glibc returns only the top of its heap unasked. Call malloc_trim(0) after large frees, hold less at once, or try jemalloc (heapledger run --jemalloc).");
	say(step,
	    "Another setting or allocator may raise RSS instead, so compare before and after.");
	if (!snapshot_is_light(verdict->snapshot))
		say(step, "Our headers change how blocks pack, so first check with --mode light.");
}

static void say_unreturned(const struct verdict *verdict, struct finding *finding)
{
	const struct resident_details *details = verdict->snapshot->resident_details;
	const char *allocator = snapshot_uses_allocator(verdict->snapshot, "jemalloc") ?
					"jemalloc" :
					"the allocator";

	if (is_returnable(verdict) && details->fragmented_bytes > finding->bytes / 10)
		say(&finding->text,
		    "Of that, %s is free pages that %s has yet to return, and %s is gaps between live blocks.",
		    human_bytes(details->returnable_bytes).text, allocator,
		    human_bytes(details->fragmented_bytes).text);
	else
		say(&finding->text, "These are free pages that %s has yet to return%s.", allocator,
		    is_returnable(verdict) ? "" : ", or gaps between live blocks");
}

void find_unused_heap(struct verdict *verdict)
{
	struct coverage coverage = verdict->coverage;

	if (verdict->state == PROCESS_EXITED || !snapshot_has_whole_heap(verdict->snapshot) ||
	    coverage.unused < LEAST_OUTSIDE_BYTES || coverage.unused < coverage.resident / 3)
		return;
	struct finding *finding = verdict_add(
		verdict, is_fragmented(verdict) ? FINDING_FRAGMENTATION : FINDING_UNRETURNED);

	finding->bytes = whole_bytes(coverage.unused);
	say(&finding->headline, "malloc %s%s about %s unused, of the %s that %s resident",
	    coverage.is_measured ? "" : "probably ", verdict->can_watch ? "holds" : "held",
	    human_bytes(finding->bytes).text, human_bytes(whole_bytes(coverage.resident)).text,
	    verdict_is(verdict));
	say(&finding->text, "%s.", finding->headline.text);
	if (is_fragmented(verdict))
		say(&finding->text,
		    "The program has freed it, so this is fragmentation and not a leak.");
	else
		say_unreturned(verdict, finding);
	advise_on_unused(verdict, finding);
}
