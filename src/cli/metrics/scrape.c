#include "cli/metrics/scrape.h"

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/metrics/process.h"
#include "cli/os/proc.h"
#include "cli/target/target.h"
#include "ledger/note.h"
#include "ledger/request.h"

/* An idle process never answers, so a scrape waits only a little, and only for a few. */
enum { STATS_WAIT_MS = 50, STATS_WAITS = 10 };

/* A process, and where its series are. */
struct member {
	struct process process;
	size_t first, end;
};

struct scrape {
	struct scraper *scraper;
	struct exposition all;
	struct member *members;
	size_t member_count;
	int64_t exported, unreadable;
	int waits;
};

/* Over glibc the program walks its free lists for these, so they are seldom asked for. */
static int64_t refresh_allocator_stats(struct scrape *scrape, struct target *target)
{
	const struct ledger_view *view = target_view(target);
	int64_t every_ns = scrape->scraper->stats_every_seconds * NS_PER_SECOND;
	struct allocator_stats stats = note_get_allocator_stats(view);
	int64_t age_ns = os_clock_ns(CLOCK_REALTIME) - stats.time_ns;
	bool insists = scrape->scraper->insists, lacks_figures = insists && stats.allocated < 0;

	if (!every_ns || (age_ns >= 0 && age_ns < every_ns && !lacks_figures) ||
	    request_is_pending(view, insists ? REQUEST_INSIST : REQUEST_ALLOCATOR_STATS))
		return stats.time_ns;
	int wait_ms = scrape->waits++ < STATS_WAITS ? STATS_WAIT_MS : 0;

	target_ask_allocator(target, insists, wait_ms);
	return note_get_allocator_stats(view).time_ns;
}

static bool is_detached(const struct ledger_view *view)
{
	char time[NOTE_TEXT_BYTES] = "";

	note_get(view, NOTE_VARIABLE, "detach_time", time);
	return *time;
}

static void add_member(struct target *target, void *context)
{
	struct scrape *scrape = context;
	struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_ACCOUNTS };

	/* The figures of a detached process are frozen, and its last rate would alert for ever. */
	if (!target_is_alive(target) || is_detached(target_view(target)))
		return;
	int64_t stats_ns = refresh_allocator_stats(scrape, target);
	struct member member = { .process = { .pid = target_pid(target),
					      .start_ns = target_view(target)->header->start_ns,
					      .stats_ns = stats_ns },
				 .first = scrape->all.count };

	if (!target_read(target, &snapshot)) {
		scrape->unreadable++;
		return;
	}
	member.process.outside = outside_read(&scrape->scraper->outside, target, &snapshot,
					      scrape->scraper->insists);
	member.process.rss_bytes =
		member.process.outside.has_parts || target_pid_is_visible(target) ?
			proc_resident_bytes(target_pid(target)) :
			FIGURE_NULL;
	process_export(&scrape->all, &member.process, &snapshot, scrape->scraper->max_rows);
	snapshot_release(&snapshot);
	member.end = scrape->all.count;
	array_add(scrape->members, scrape->member_count, member);
}

static int compare_ages(const void *left, const void *right)
{
	const struct process *a = &((const struct member *)left)->process;
	const struct process *b = &((const struct member *)right)->process;

	return a->start_ns != b->start_ns ? ORDER(a->start_ns, b->start_ns) : ORDER(a->pid, b->pid);
}

/* Processes in pid namespaces that we cannot see into may share a pid, and so their labels. */
static bool repeats_pid(const struct member *members, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (members[i].process.pid == members[index].process.pid)
			return true;
	return false;
}

static void print_process_counts(const struct scrape *scrape, FILE *out)
{
	static const char help[] = "Running processes that were exported, omitted or unreadable.";
	int64_t omitted = (int64_t)scrape->member_count - scrape->exported;
	struct metric_series counts[] = {
		{ "processes", help, "state=\"exported\"", scrape->exported, 0 },
		{ "processes", help, "state=\"omitted\"", omitted, 0 },
		{ "processes", help, "state=\"unreadable\"", scrape->unreadable, 0 },
	};

	exposition_print(&(struct exposition){ .series = counts, .count = ARRAY_LENGTH(counts) },
			 out);
}

/* The oldest, so that no newcomer pushes out a process that is being watched. */
static struct exposition choose_members(struct scrape *scrape)
{
	struct exposition chosen = { .arena = scrape->all.arena };
	const struct member *members = scrape->members;

	array_sort(scrape->members, scrape->member_count, sizeof(*members), compare_ages);
	for (size_t i = 0;
	     i < scrape->member_count && scrape->exported < scrape->scraper->max_processes; i++) {
		if (repeats_pid(members, i))
			continue;
		for (size_t at = members[i].first; at < members[i].end; at++)
			array_add(chosen.series, chosen.count, scrape->all.series[at]);
		scrape->exported++;
	}
	free(scrape->all.series);
	free(scrape->members);
	return chosen;
}

void scrape_print(struct scraper *scraper, FILE *out)
{
	struct scrape scrape = { .scraper = scraper };
	int64_t unopenable = target_each_ledger(add_member, &scrape);

	outside_end_scrape(&scraper->outside);
	scrape.unreadable += unopenable;
	struct exposition exposition = choose_members(&scrape);

	exposition_finish(&exposition);
	exposition_hold_counters(&exposition, &scraper->last);
	exposition_release(&scraper->last);
	scraper->last = exposition;
	exposition_print(&exposition, out);
	print_process_counts(&scrape, out);
}
