#include "cli/sql/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/resident/resident.h"
#include "cli/tree/tree.h"
#include "ledger/request.h"
#include "report/resident_parts.h"
#include "report/stack_text.h"
#include "report/text.h"

enum { STATS_WAIT_MS = 500 };

/* What takes time, and is therefore done only for a query that names a table which shows it. */
struct needs {
	bool allocator_stats, parts, resident, stacks, names, all_names, frames, history, accounts;
	bool processes, merged;
	bool part_of_four, part_of_seven; /* it names a part of RSS that only that split has */
};

/* `vacuum into` copies every table without naming any. */
static struct needs needs_of(const char *query)
{
	bool all = strcasestr(query, "vacuum");
	bool history = strcasestr(query, "memory_history") || strcasestr(query, "memory_trends");
	bool stack_rows =
		all || strcasestr(query, "memory_stack") || strcasestr(query, "memory_mappings");
	bool names = stack_rows || history;

	return (struct needs){
		.allocator_stats = strcasestr(query, "malloc_stats"),
		.parts = strcasestr(query, "memory_resident"),
		.resident = all || strcasestr(query, "memory_resident") ||
			    strcasestr(query, "memory_mappings") || strcasestr(query, "resident_"),
		.stacks = names || strcasestr(query, "memory_modules"),
		.names = names,
		.all_names = stack_rows,
		.frames = all || strcasestr(query, "memory_stack_frames"),
		.history = all || history,
		.accounts = all || strcasestr(query, "by_account") ||
			    strcasestr(query, "by_user") || strcasestr(query, "by_host"),
		.processes = strcasestr(query, "processes"),
		.merged = strcasestr(query, "tree"),
		.part_of_four = strstr(query, "live_blocks") || strstr(query, "allocator_unused"),
		.part_of_seven = strstr(query, "heap blocks") || strstr(query, "heap unused"),
	};
}

static unsigned omissions_of(struct needs needs)
{
	return (needs.stacks ? 0 : OMIT_STACKS) | (needs.history ? 0 : OMIT_HISTORY) |
	       (needs.accounts ? 0 : OMIT_ACCOUNTS);
}

/* Where a snapshot goes: over an earlier one of its process in the same target, or at the end. */
static struct sql_source *place_for(struct sql_sources *sources, size_t first,
				    const struct snapshot *snapshot)
{
	for (size_t i = first; i < sources->count && !sources->all_snapshots; i++) {
		struct snapshot *earlier = &sources->items[i].snapshot;

		if (snapshot_same_process(earlier, snapshot)) {
			snapshot_release(earlier);
			return &sources->items[i];
		}
	}
	return &sources->items[sources->count++];
}

static bool ask(const struct sql_sources *sources, struct target *target, int wait_ms)
{
	return sources->insists ? target_insist_on_allocator_stats(target, wait_ms) :
				  target_ask_for_allocator_stats(target, wait_ms);
}

/* All pids are asked before any is waited for, so that idle ones share one wait. */
static void ask_for_stats(const struct sql_sources *sources, char *const *names, int count,
			  bool *was_asked)
{
	for (int i = 0; i < count; i++) {
		struct target *target =
			target_is_pid(names[i]) ? target_try_pid(strtol(names[i], NULL, 10)) : NULL;

		if (target)
			ask(sources, target, 0);
		was_asked[i] = target && target_is_writable(target);
		target_close(target);
	}
}

static void warn_of_not_asking(int64_t pid)
{
	cli_warn(
		"process %ld: glibc was not asked for its figures, as that might stall the program; --sample insists",
		pid);
}

/* Returns false if the figures of a running process are not fresh. */
static bool wait_for_stats(const struct sql_sources *sources, struct target *target, bool was_asked,
			   int64_t asked_ns)
{
	int waited_ms = (int)((os_clock_ns(CLOCK_MONOTONIC) - asked_ns) / 1000000);
	bool is_fresh = was_asked ? target_await(target, REQUEST_ALLOCATOR_STATS,
						 STATS_WAIT_MS - waited_ms) :
				    ask(sources, target, STATS_WAIT_MS);

	return is_fresh || !target_is_alive(target);
}

static void await_stats(const struct sql_sources *sources, struct target *target, bool was_asked,
			int64_t asked_ns)
{
	if (wait_for_stats(sources, target, was_asked, asked_ns))
		return;
	if (!sources->insists && target_may_stall(target))
		warn_of_not_asking(target_pid(target));
	else
		cli_warn("process %ld has given no fresh allocator figures, which it does at its "
			 "next allocation: see sample_time",
			 target_pid(target));
}

static void find_names(const struct sql_sources *sources, struct snapshot *snapshot,
		       const struct target *target, struct needs needs)
{
	struct name_request names = sources->names;

	names.target = target;
	names.frames = needs.frames;
	/* The history needs the names of its few stacks only. A count of 0 would mean all. */
	names.largest = !needs.all_names;
	names.series = !needs.all_names;
	if (needs.names)
		stacks_name(snapshot, &names);
}

/* A query that names only parts of the four-part split was written for that, so it gets that. */
static void fold_parts_if_named(struct snapshot *snapshot, struct needs needs)
{
	struct table *table = &snapshot->tables[TABLE_RESIDENT];
	struct resident_row folded[RESIDENT_PARTS];

	if (needs.part_of_four && !needs.part_of_seven && resident_fold(snapshot, folded))
		*table = (struct table){ memcpy(table->rows, folded, sizeof(folded)),
					 RESIDENT_PARTS };
}

static bool read_target(struct sql_sources *sources, struct target *target, const char *name,
			struct needs needs)
{
	size_t count = target_snapshot_count(target), first = sources->count;
	bool read = true;

	sources->items =
		cli_must(reallocarray(sources->items, first + count, sizeof(*sources->items)));
	for (size_t i = 0; i < count && read; i++) {
		struct sql_source source = { .target = name,
					     .snapshot.omitted = omissions_of(needs) };

		read = target_read_at(target, i, &source.snapshot);
		if (read && needs.resident && !resident_read(target, &source.snapshot) &&
		    needs.parts && sources->may_ask && !needs.allocator_stats &&
		    target_is_alive(target)) {
			/* The process is closed to us, so only it can tell its parts. */
			await_stats(sources, target, false, 0);
			snapshot_release(&source.snapshot);
			source.snapshot.omitted = omissions_of(needs);
			read = target_read_at(target, i, &source.snapshot);
		}
		fold_parts_if_named(&source.snapshot, needs);
		source.pid = target_pid(target);
		*place_for(sources, first, &source.snapshot) = source;
	}
	for (size_t i = first; read && i < sources->count; i++)
		find_names(sources, &sources->items[i].snapshot, target, needs);
	return read;
}

static void warn_of(const struct sql_source *source, struct needs needs)
{
	const struct snapshot *snapshot = &source->snapshot;

	if (needs.allocator_stats && snapshot->reason == REASON_LIVE &&
	    text_glibc_was_not_asked(snapshot))
		warn_of_not_asking(source->pid);
	for (size_t i = 0; i < snapshot->warning_count; i++)
		cli_warn("process %ld: %s", source->pid, snapshot->warnings[i]);
	if (needs.part_of_seven && !needs.part_of_four &&
	    snapshot->tables[TABLE_RESIDENT].count == RESIDENT_PARTS)
		cli_warn(
			"process %ld: the heap's parts in memory_resident are called 'live_blocks' "
			"and 'allocator_unused' here",
			source->pid);
	if (needs.history && snapshot->ledger_version <= 1)
		cli_warn(
			"process %ld has no history: it ran under an older library, which keeps none",
			source->pid);
	if ((needs.all_names || (needs.stacks && !needs.history)) && stack_text_absence(snapshot))
		cli_warn("process %ld has no call stacks: %s", source->pid,
			 stack_text_absence(snapshot));
}

static bool has_processes(const struct sql_sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		if (sources->items[i].snapshot.tables[TABLE_PROCESSES].count)
			return true;
	return false;
}

/* One target is open at a time, so that thousands fit any limit on files or address space. */
bool sql_sources_read(struct sql_sources *sources, char *const *names, int count, const char *query)
{
	struct needs needs = needs_of(query);
	bool *was_asked = cli_must(calloc(count, sizeof(bool))), read = true;

	needs.allocator_stats &= sources->may_ask;
	if (needs.allocator_stats)
		ask_for_stats(sources, names, count, was_asked);
	int64_t asked_ns = os_clock_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < count && read; i++) {
		struct target *target = target_open(names[i], TARGET_READ);

		if (target && needs.allocator_stats)
			await_stats(sources, target, was_asked[i], asked_ns);
		read = target && read_target(sources, target, names[i], needs);
		target_close(target);
	}
	free(was_asked);
	for (size_t i = 0; read && i < sources->count; i++)
		warn_of(&sources->items[i], needs);
	if (read && needs.processes && !has_processes(sources))
		cli_warn("the table processes has rows only with --tree");
	return read;
}

/* All members are asked before any is waited for, so that idle ones share one wait. */
static void refresh_stats_of_members(const struct sql_sources *sources)
{
	const struct tree *tree = &sources->tree;
	bool *was_asked = cli_must(calloc(tree->count + 1, sizeof(bool)));
	size_t stale = 0;

	for (size_t i = 0; i < tree->count; i++) {
		struct target *target = tree_open_member(&tree->members[i]);

		if (target)
			ask(sources, target, 0);
		was_asked[i] = target && target_is_writable(target);
		target_close(target);
	}
	int64_t asked_ns = os_clock_ns(CLOCK_MONOTONIC);

	for (size_t i = 0; i < tree->count; i++) {
		struct target *target = tree_open_member(&tree->members[i]);

		stale += target && !wait_for_stats(sources, target, was_asked[i], asked_ns);
		target_close(target);
	}
	if (stale)
		cli_warn(
			"%zu of the processes gave no fresh allocator figures, as an idle one cannot: "
			"see sample_time",
			stale);
	free(was_asked);
}

static bool read_tree(struct sql_sources *sources, const char *name, struct needs needs)
{
	/* The table of processes has each one's trend, and the merged total has its mappings. */
	unsigned needed = (needs.processes ? OMIT_HISTORY : 0) | (needs.merged ? OMIT_STACKS : 0);
	struct tree later = { .omitted = omissions_of(needs) & ~needed,
			      .insists = sources->insists };

	sources->tree = later;
	if (!tree_read_named(&sources->tree, name))
		return false;
	if (!needs.allocator_stats || !tree_is_running(&sources->tree))
		return true;
	refresh_stats_of_members(sources);
	if (tree_read_again(&later, &sources->tree)) {
		tree_release(&sources->tree);
		sources->tree = later;
	}
	return true;
}

/* The source takes over the member's snapshot. */
static void add_member(struct sql_sources *sources, const struct tree_member *member,
		       const char *name, struct needs needs)
{
	struct sql_source *source = &sources->items[sources->count++];

	*source = (struct sql_source){ .target = name, .pid = member->row->pid };
	if (member->snapshot) {
		struct target *target =
			needs.resident || needs.names ? tree_open_member(member) : NULL;

		source->snapshot = *member->snapshot;
		*member->snapshot = (struct snapshot){ 0 };
		if (target && needs.resident)
			resident_read(target, &source->snapshot);
		fold_parts_if_named(&source->snapshot, needs);
		find_names(sources, &source->snapshot, target, needs);
		target_close(target);
	}
	source->snapshot.tables[TABLE_PROCESSES] = (struct table){ member->row, 1 };
}

static bool warn_alike(const struct snapshot *a, const struct snapshot *b)
{
	if (a->ledger_version != b->ledger_version || a->warning_count != b->warning_count ||
	    !stack_text_absence(a) != !stack_text_absence(b) ||
	    text_glibc_was_not_asked(a) != text_glibc_was_not_asked(b))
		return false;
	for (size_t i = 0; i < a->warning_count; i++)
		if (strcmp(a->warnings[i], b->warnings[i]) != 0)
			return false;
	return true;
}

/* The workers of a service would all repeat the same. */
static void warn_of_members(const struct sql_sources *sources, struct needs needs)
{
	const struct snapshot *previous = NULL;

	for (size_t i = 0; i < sources->count; i++) {
		const struct snapshot *snapshot = &sources->items[i].snapshot;

		if (!snapshot->tables[TABLE_GLOBAL].count)
			continue;
		if (!previous || !warn_alike(previous, snapshot))
			warn_of(&sources->items[i], needs);
		previous = snapshot;
	}
}

bool sql_sources_read_tree(struct sql_sources *sources, const char *name, const char *query)
{
	struct needs needs = needs_of(query);
	struct tree *tree = &sources->tree;

	needs.allocator_stats &= sources->may_ask;
	if (!read_tree(sources, name, needs))
		return false;
	if (needs.merged) {
		struct target *first = tree_open_first(tree);

		find_names(sources, &tree->merged, first, needs);
		target_close(first);
	}
	sources->items = cli_must(calloc(tree->count + 1, sizeof(*sources->items)));
	for (size_t i = 0; i < tree->count; i++)
		add_member(sources, &tree->members[i], name, needs);
	warn_of_members(sources, needs);
	if (!tree->count) {
		/* A saved tree has only its merged figures, which the tree goes on owning. */
		sources->items[0] = (struct sql_source){ name, tree->merged.pid, tree->merged };
		sources->items[sources->count++].snapshot.arena = (struct arena){ 0 };
		find_names(sources, &sources->items[0].snapshot, NULL, needs);
	}
	return true;
}

void sql_sources_release(struct sql_sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		snapshot_release(&sources->items[i].snapshot);
	free(sources->items);
	tree_release(&sources->tree);
}
