/* The answer where nothing is wrong, and the parts of the heap that are merely large. */
#include <sys/param.h>

#include "cli/analysis/finders.h"

enum { LEAST_BYTES = 1 << 20 };

static void say_no_history(const struct verdict *verdict, struct finding *finding)
{
	say(&finding->headline, "it has no history");
	say(&finding->text, "It has no history, so there is no telling what grew.");
	if (verdict->snapshot->ledger_version < 2)
		say(&finding->text, "The first release of the library keeps none.");
	say(&finding->next_step, "See all that is known:");
	say_command(verdict, finding, "report", "");
}

/* The flag of `profile top` that shows the most of this process. */
static const char *telling_figure(const struct verdict *verdict)
{
	if (snapshot_global(verdict->snapshot)->inherited_bytes > verdict->heap_bytes)
		return "--figure inherited-bytes";
	return verdict->state == PROCESS_EXITED ? "--figure peak-bytes" : "";
}

static void say_too_short(const struct verdict *verdict, struct finding *finding)
{
	say(&finding->headline, "too little history to tell what grows");
	say(&finding->text, "That is too little history to tell what grows.");
	if (verdict->can_watch) {
		say(&finding->next_step, "Ask again after a few more seconds under load:");
		say_command(verdict, finding, "explain", "");
	} else {
		say(&finding->next_step, "See what holds its memory:");
		say_command(verdict, finding, "profile top", telling_figure(verdict));
	}
}

static void say_steady(const struct verdict *verdict, struct finding *finding)
{
	const struct history_row *last = &verdict->heap.epochs[verdict->heap.count - 1];
	int64_t life_ns = verdict->end_ns - verdict->start_ns;
	struct trend whole = verdict->heap_trend;

	finding->trend = (struct trend){ TREND_STEADY, whole.bytes_per_second, 0, 0 };
	say(&finding->headline, "nothing that matters %s growing", verdict_is(verdict));
	if (whole.kind == TREND_GROWING)
		say(&finding->text, "The heap gained only %s, which is too little to matter.",
		    rate_phrase(verdict, whole, whole.since_ns).text);
	else if (any_grows(verdict->snapshot, SERIES_SCOPES, NULL))
		say(&finding->text,
		    "The heap %s steady. What rises in the table memory_trends is too small, too uncertain or not resident.",
		    verdict_is(verdict));
	else
		say(&finding->text, "Nothing in the heap %s growing.", verdict_is(verdict));
	if (whole.kind == TREND_STEADY && whole.since_ns - verdict->start_ns > life_ns / 10) {
		finding->trend.since_ns = whole.since_ns;
		say(&finding->text, "It reached this level at %s.",
		    verdict_clock(verdict, whole.since_ns).text);
	}
	if (last->end_ns - last->start_ns > life_ns / 10 && verdict->state == PROCESS_RUNNING)
		say(&finding->text, "It has hardly used the heap since %s.",
		    verdict_clock(verdict, last->start_ns).text);
	if (verdict->state == PROCESS_RUNNING)
		say(&finding->next_step,
		    "A leak shows only while its code runs, so ask again under the usual load.");
	if (snapshot_is_attached(verdict->snapshot) && !finding->row_count) {
		say(&finding->next_step,
		    "To see what it allocated before the attach, restart it with 'heapledger run'.");
		return;
	}
	say(&finding->next_step, "To use less memory, start with the largest stacks:");
	say_command(verdict, finding, "profile top", telling_figure(verdict));
}

void find_the_rest(struct verdict *verdict)
{
	int64_t least_bytes = verdict->heap_bytes / 10 +
			      MAX(snapshot_global(verdict->snapshot)->inherited_bytes, 0) / 10;
	enum finding_kind kind = verdict->finding_count			   ? FINDING_OTHER_HOLDERS :
				 !verdict->heap.count			   ? FINDING_NO_HISTORY :
				 verdict->heap_trend.kind == TREND_UNKNOWN ? FINDING_TOO_SHORT :
									     FINDING_STEADY;
	struct finding *finding = verdict_add(verdict, kind);

	finding_offer_largest(verdict, finding, LIVE_BYTES,
			      kind == FINDING_OTHER_HOLDERS ? MAX(least_bytes, LEAST_BYTES) :
							      least_bytes);
	if (kind == FINDING_NO_HISTORY)
		say_no_history(verdict, finding);
	else if (kind == FINDING_TOO_SHORT)
		say_too_short(verdict, finding);
	else if (kind == FINDING_STEADY)
		say_steady(verdict, finding);
	else if (finding->row_count)
		say(&finding->text, "Other large parts of the heap:");
	else
		verdict->finding_count--;
}

/* What a forked child still holds from before the fork. The heap's own figures leave it out. */
void find_inherited(struct verdict *verdict)
{
	int64_t bytes = snapshot_global(verdict->snapshot)->inherited_bytes;

	if (bytes < LEAST_BYTES || bytes < verdict->heap_bytes / 10)
		return;
	struct finding *finding = verdict_add(verdict, FINDING_INHERITED);

	finding->bytes = bytes;
	finding_offer_largest(verdict, finding, INHERITED_BYTES, bytes / 10);
	say(&finding->text, "It inherited %s at its fork that it %s not freed.",
	    human_bytes(bytes).text, verdict->can_watch ? "has" : "had");
}
