/* The opening: how long the process lived, how it ended, and whether it was killed for memory. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory_cgroup.h"
#include "base/os.h"
#include "cli/explain/coverage.h"
#include "cli/explain/finders.h"
#include "report/tables.h"

static int64_t number_variable(const struct snapshot *snapshot, const char *name)
{
	const char *text = table_variable(snapshot, name);

	return text && *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : FIGURE_NULL;
}

/* A count of another cgroup, or of another boot or machine, says nothing. */
static int64_t kills_since(const struct oom_count *now, const char *noted_id, int64_t noted_kills)
{
	if (!noted_id || strcmp(noted_id, now->cgroup_id) != 0 || noted_kills == FIGURE_NULL ||
	    now->kills < noted_kills)
		return FIGURE_NULL;
	return now->kills - noted_kills;
}

static void count_new_kills(const struct snapshot *snapshot, struct cgroup_evidence *evidence)
{
	const char *directory = table_variable(snapshot, "cgroup_directory");
	struct oom_count now;

	if (directory && memory_cgroup_count_kills(directory, &now))
		evidence->new_kills = kills_since(&now, table_variable(snapshot, "cgroup_id"),
						  number_variable(snapshot, "cgroup_oom_kills"));
	if (directory && memory_cgroup_count_parent_kills(directory, &now))
		evidence->new_parent_kills =
			kills_since(&now, table_variable(snapshot, "cgroup_parent_id"),
				    number_variable(snapshot, "cgroup_parent_oom_kills"));
}

/*
 * The kernel counts kills and does not say whose they were. It picks the largest process, so a
 * kill is taken for this one's only if it held a large part of what there was to use.
 */
static enum oom_verdict judge(const struct cgroup_evidence *evidence, int64_t held_bytes)
{
	int64_t available = evidence->limit_bytes != FIGURE_NULL ?
				    evidence->limit_bytes :
				    sysconf(_SC_PHYS_PAGES) * (int64_t)os_page_bytes();

	if (evidence->new_kills > 0)
		return held_bytes >= available / 2 ? OOM_YES : OOM_UNKNOWN;
	if (evidence->new_kills == 0 || evidence->new_parent_kills == 0)
		return OOM_NO;
	return evidence->new_parent_kills > 0 && held_bytes >= available / 4 * 3 ? OOM_YES :
										   OOM_UNKNOWN;
}

static void describe_death(struct explanation *explanation)
{
	struct cgroup_evidence *evidence = &explanation->cgroup;
	struct writer *text = &explanation->opening;

	count_new_kills(explanation->snapshot, evidence);
	evidence->verdict = judge(evidence, explanation_held_bytes(explanation));
	const char *counter = evidence->new_kills > 0 ? "cgroup" : "cgroup's parent";

	if (evidence->verdict == OOM_YES)
		say(text, "It was very likely killed for memory: its %s has had an OOM kill.",
		    counter);
	else if (evidence->verdict == OOM_NO)
		say(text, "Its cgroup counts no new OOM kill.");
	else if (evidence->new_kills > 0 || evidence->new_parent_kills > 0)
		say(text, "Its %s has had an OOM kill, of this process or of another.", counter);
	else
		say(text, "No count of OOM kills can be read, but the kernel's log may tell.");
}

static void describe_end(struct explanation *explanation)
{
	/* The time of a death is not recorded, and an idle process may outlive its last call. */
	static const char *const words[][2] = {
		[STATE_RUNNING] = { "was running", "at" },
		[STATE_DEAD] = { "died", "at or after" },
		[STATE_CALLED_EXEC] = { "called exec", "at or after" },
		[STATE_EXITED] = { "exited", "at" },
	};
	const struct snapshot *snapshot = explanation->snapshot;
	struct writer *text = &explanation->opening;
	struct phrase end = human_time(explanation->end_ns);
	struct phrase life = duration_phrase(explanation->end_ns - explanation->start_ns);

	*strchrnul(end.text, '.') = '\0';
	*strchrnul(end.text, 'T') = ' ';
	say(text, "%s [%ld]", snapshot->command, explanation->pid);
	if (!explanation->global.count)
		say(text, "%s",
		    explanation->can_watch ? "is running" : words[explanation->state][0]);
	else if (explanation->can_watch)
		say(text, "has been running for %s,", life.text);
	else
		say(text, "%s %s %s UTC, %s after its start,", words[explanation->state][0],
		    words[explanation->state][1], end.text, life.text);
	if (snapshot_global(snapshot)->inherited_bytes > 0)
		say(text, "with %s of heap of its own and %s from before its fork.",
		    human_bytes(explanation->heap_bytes).text,
		    human_bytes(snapshot_global(snapshot)->inherited_bytes).text);
	else
		say(text, "with %s of heap.", human_bytes(explanation->heap_bytes).text);
}

static void describe_resident(struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	struct coverage coverage = coverage_of(explanation);
	struct writer *text = &explanation->opening;
	const char *bound = explanation->has_parts ? "" : "up to ";

	if (total->resident_bytes <= 0 || explanation->state == STATE_EXITED)
		return;
	if (explanation->has_parts)
		say(text, "Its RSS is %s:", human_bytes(total->resident_bytes).text);
	else
		say(text, "Its RSS was %s when last read, at %s:",
		    human_bytes(total->resident_bytes).text,
		    explanation_clock(explanation, total->resident_ns).text);
	long heap_percent = lround(100 * coverage.heap / coverage.resident);
	long mapped_percent = lround(100 * coverage.mappings / coverage.resident);

	if (mapped_percent)
		say(text, "%s%ld%% heap and %ld%% mappings.", bound, heap_percent, mapped_percent);
	else
		say(text, "%s%ld%% heap.", bound, heap_percent);
}

void describe_life(struct explanation *explanation)
{
	const char *forked = table_variable(explanation->snapshot, "forked");
	int64_t limit = number_variable(explanation->snapshot, "cgroup_memory_limit");

	explanation->cgroup =
		(struct cgroup_evidence){ limit, FIGURE_NULL, FIGURE_NULL,
					  explanation->state == STATE_DEAD ? OOM_UNKNOWN : OOM_NO };
	describe_end(explanation);
	if (forked && !strcmp(forked, "ON") &&
	    snapshot_global(explanation->snapshot)->inherited_bytes == FIGURE_NULL)
		say(&explanation->opening, "Blocks from before its fork are not counted.");
	describe_resident(explanation);
	if (limit != FIGURE_NULL && explanation->state != STATE_EXITED)
		say(&explanation->opening, "Its cgroup's limit %s %s.",
		    explanation->can_watch ? "is" : "was", human_bytes(limit).text);
	if (explanation->state == STATE_DEAD)
		describe_death(explanation);
}
