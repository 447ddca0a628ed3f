/* The opening: how long the process lived, how it ended, and whether it was killed for memory. */
#include <signal.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/analysis/finders.h"
#include "report/time_text.h"

int64_t held_bytes(const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);

	return whole_bytes(fmax(known(total->current_bytes) + known(total->inherited_bytes),
				known(total->resident_bytes)));
}

/*
 * The kernel counts kills, and says neither whose they were nor when. The process may have crashed,
 * and a neighbour been killed later. So a kill is taken for this one's only if it was about to
 * fill the limit by itself.
 */
static bool was_filling_the_limit(const struct verdict *verdict)
{
	const struct summary_row *total = snapshot_global(verdict->snapshot);
	double held = known(held_bytes(verdict->snapshot));
	double limit = verdict->limit_bytes != FIGURE_NULL ?
			       known(verdict->limit_bytes) :
			       (double)sysconf(_SC_PHYS_PAGES) * (double)os_page_bytes();
	bool was_rising = verdict->finding_count && finding_is_rising(verdict->findings);

	/* RSS is read only now and then, and has gone on rising since. */
	if (was_rising && total->resident_ns)
		held = fmax(held, known(total->resident_bytes) +
					  known(verdict->findings->trend.bytes_per_second) *
						  known(verdict->end_ns - total->resident_ns) /
						  NS_PER_SECOND);
	if (verdict->signal == SIGKILL)
		return held >= limit / 2;
	return held >= 0.9 * limit && (was_rising || verdict->heap_trend.kind == TREND_UNKNOWN);
}

static void describe_death(struct verdict *verdict)
{
	bool is_own = verdict->new_oom_kills != FIGURE_NULL;
	int64_t kills =
		is_own ? verdict->new_oom_kills :
			 table_variable_number(verdict->snapshot, "cgroup_parent_new_oom_kills");
	const char *counter = is_own ? "cgroup" : "cgroup's parent";

	if (verdict->signal && verdict->signal != SIGKILL)
		return;
	verdict->oom = !kills					   ? OOM_NO :
		       kills > 0 && was_filling_the_limit(verdict) ? OOM_YES :
								     OOM_UNKNOWN;
	if (verdict->oom == OOM_YES)
		say(&verdict->text,
		    "It was very likely killed for memory: its %s has had an OOM kill.", counter);
	else if (verdict->oom == OOM_NO)
		say(&verdict->text, "Its cgroup counts no new OOM kill.");
	else if (kills > 0)
		say(&verdict->text,
		    "Its %s has had an OOM kill, of this process or of another: the kernel's log has the pid.",
		    counter);
	else
		say(&verdict->text,
		    "No count of OOM kills can be read, but the kernel's log may tell.");
}

static void describe_end(struct verdict *verdict)
{
	/* The time of a death is not recorded, and an idle process may outlive its last call. */
	static const char *const words[PROCESS_STATES][2] = {
		[PROCESS_RUNNING] = { "was running", "at" },
		[PROCESS_DEAD] = { "died", "at or after" },
		[PROCESS_EXITED] = { "exited", "at" },
	};
	const char *verb = verdict->called_exec ? "called exec" : words[verdict->state][0];
	bool is_attached = snapshot_is_attached(verdict->snapshot);
	struct phrase life = duration_phrase(verdict->end_ns - verdict->start_ns);
	struct writer *text = &verdict->text;

	say(text, "%s [%ld]", verdict->snapshot->command, verdict->pid);
	if (!verdict->heap.count)
		say(text, "%s", verdict->can_watch ? "is running" : verb);
	else if (verdict->is_detached)
		say(text, "was attached for %s, until %s UTC,", life.text,
		    time_text_date(verdict->end_ns).text);
	else if (verdict->can_watch)
		say(text, "has been %s for %s,", is_attached ? "attached" : "running", life.text);
	else
		say(text, "%s %s %s UTC, %s after %s,", verb, words[verdict->state][1],
		    time_text_date(verdict->end_ns).text, life.text,
		    is_attached ? "the attach" : "its start");
}

static void describe_heap(struct verdict *verdict)
{
	const struct snapshot *snapshot = verdict->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	struct writer *text = &verdict->text;

	if (snapshot_is_light(snapshot))
		say(text, "with an estimated %s (±%s) of heap",
		    human_bytes(total->current_bytes).text,
		    human_bytes(whole_bytes(known(total->current_bytes_error))).text);
	else
		say(text, "with %s of heap", human_bytes(total->current_bytes).text);
	if (snapshot_is_attached(snapshot))
		say(text, "since attach");
	if (total->inherited_bytes > 0)
		say(text, "of its own%s %s from before its fork",
		    verdict->heap_bytes > total->current_bytes ? "," : " and",
		    human_bytes(total->inherited_bytes).text);
	if (verdict->heap_bytes > total->current_bytes)
		say(text, "and about %s of Python's objects",
		    human_bytes(verdict->heap_bytes - total->current_bytes).text);
	writer_text(text, ".");
	if (snapshot_is_forked(snapshot) && total->inherited_bytes == FIGURE_NULL)
		say(text, "Blocks from before its fork are not counted.");
}

static void describe_resident(struct verdict *verdict)
{
	const struct summary_row *total = snapshot_global(verdict->snapshot);
	struct coverage coverage = verdict->coverage;
	struct writer *text = &verdict->text;

	if (coverage.resident <= 0 || verdict->state == PROCESS_EXITED)
		return;
	if (verdict->snapshot->resident_details)
		say(text, "Its RSS is %s:", human_bytes(total->resident_bytes).text);
	else
		say(text, "Its RSS was %s when last read, at %s:",
		    human_bytes(whole_bytes(coverage.resident)).text,
		    verdict_clock(verdict, total->resident_ns).text);
	long mapped_percent = lround(100 * coverage.mappings / coverage.resident);

	say(text, "%s%ld%% heap%s", coverage.is_measured ? "" : "up to ",
	    lround(100 * coverage.heap / coverage.resident),
	    snapshot_is_attached(verdict->snapshot) ? " since attach" : "");
	/* Code and stacks take most of a small RSS, so a bound on its mappings would mislead. */
	if (mapped_percent && (coverage.is_measured || coverage.resident >= LEAST_OUTSIDE_BYTES))
		say(text, "and %ld%% mappings", mapped_percent);
	writer_text(text, ".");
	if (known(total->current_bytes) + known(total->inherited_bytes) <
	    coverage.heap - fmax(coverage.resident / 2, LEAST_OUTSIDE_BYTES))
		say(text, "The heap shrank after that, and malloc may have kept the pages.");
}

void describe_life(struct verdict *verdict)
{
	verdict->oom = OOM_NO;
	describe_end(verdict);
	describe_heap(verdict);
	describe_resident(verdict);
	if (verdict->limit_bytes != FIGURE_NULL && verdict->state != PROCESS_EXITED)
		say(&verdict->text, "Its cgroup's limit %s %s.", verdict_is(verdict),
		    human_bytes(verdict->limit_bytes).text);
	if (verdict->state == PROCESS_DEAD && !verdict->called_exec)
		describe_death(verdict);
}
