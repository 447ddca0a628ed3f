#include "cli/sql/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/resident/resident.h"
#include "cli/tree/tree.h"
#include "ledger/request.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/text.h"

enum { STATS_WAIT_MS = 500 };

static bool reads_stacks(const struct sql_needs *needs)
{
	return needs->tables[TABLE_STACKS] || needs->tables[TABLE_STACK_FRAMES] ||
	       needs->tables[TABLE_MAPPINGS] || needs->tables[TABLE_OBJECTS];
}

static bool reads_history(const struct sql_needs *needs)
{
	return needs->tables[TABLE_HISTORY] || needs->tables[TABLE_TRENDS];
}

static bool needs_names(const struct sql_needs *needs)
{
	return needs->everything || reads_stacks(needs) || reads_history(needs);
}

static bool needs_resident(const struct sql_needs *needs)
{
	return needs->everything || needs->rss || needs->tables[TABLE_RESIDENT] ||
	       needs->tables[TABLE_MAPPINGS];
}

static bool wants_stats(const struct sql_sources *sources)
{
	return sources->may_ask && (sources->needs.tables[TABLE_MALLOC_SUMMARY] ||
				    sources->needs.tables[TABLE_MALLOC_STATS]);
}

static unsigned omissions_of(const struct sql_needs *needs)
{
	unsigned omitted = OMIT_ACCOUNTS;

	for (enum table_id table = TABLE_ACCOUNT; table <= TABLE_HOST_BY_EVENT; table++)
		omitted = needs->tables[table] ? 0 : omitted;
	/* The merged total has the mappings, and the table of processes has each one's trend. */
	if (!needs_names(needs) && !needs->tables[TABLE_MODULES] && !needs->merged)
		omitted |= OMIT_STACKS;
	/* The sizes and the latest scan are read along with the stacks. */
	for (enum table_id table = TABLE_SIZES; table <= TABLE_TYPES; table++)
		omitted &= needs->tables[table] ? ~OMIT_STACKS : ~0;
	if (!reads_history(needs) && !needs->tables[TABLE_PROCESSES])
		omitted |= OMIT_HISTORY;
	return needs->everything ? 0 : omitted;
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

/* Closes the target, which may be NULL. Returns whether the request was made. */
static bool post_request(const struct sql_sources *sources, struct target *target)
{
	if (target)
		target_ask_allocator(target, sources->insists, 0);
	bool is_posted = target && target_is_writable(target);

	target_close(target);
	return is_posted;
}

/* Asks now if `asked_ns` is 0. Returns false if the figures of a running process are not fresh. */
static bool await_stats(const struct sql_sources *sources, struct target *target, int64_t asked_ns)
{
	int waited_ms = (int)((os_clock_ns(CLOCK_MONOTONIC) - asked_ns) / NS_PER_MS);
	bool is_fresh = asked_ns ? target_await(target, REQUEST_ALLOCATOR_STATS,
						STATS_WAIT_MS - waited_ms) :
				   target_ask_allocator(target, sources->insists, STATS_WAIT_MS);

	return is_fresh || !target_is_alive(target);
}

static void warn_of_stale_stats(const struct target *target)
{
	cli_warn("process %ld has given no fresh allocator figures, which it does at its next "
		 "allocation: see sample_time",
		 target_pid(target));
}

static void find_names(const struct sql_sources *sources, struct snapshot *snapshot,
		       const struct target *target)
{
	const struct sql_needs *needs = &sources->needs;
	struct name_request names = sources->names;

	names.target = target;
	if (needs_names(needs))
		stacks_name(snapshot, &names);
	/* Every frame is named now, so that any warning comes before the answer. */
	for (size_t i = 0;
	     (needs->everything || needs->tables[TABLE_STACK_FRAMES]) && i < snapshot->frames.count;
	     i++)
		frame_named(snapshot, snapshot->frames.list[i]);
}

static bool read_snapshot(const struct sql_sources *sources, struct target *target, size_t index,
			  struct snapshot *snapshot)
{
	const struct sql_needs *needs = &sources->needs;

	snapshot->omitted = omissions_of(needs);
	if (!target_read_at(target, index, snapshot))
		return false;
	if (!needs_resident(needs) || resident_read(target, snapshot) ||
	    !needs->tables[TABLE_RESIDENT] || !sources->may_ask || wants_stats(sources) ||
	    !target_is_alive(target))
		return true;
	/* The process is closed to us, so only it can tell its parts. */
	if (!await_stats(sources, target, 0))
		warn_of_stale_stats(target);
	snapshot_release(snapshot);
	snapshot->omitted = omissions_of(needs);
	return target_read_at(target, index, snapshot);
}

static bool read_target(struct sql_sources *sources, struct target *target, const char *name)
{
	size_t count = target_snapshot_count(target), first = sources->count;

	sources->items =
		cli_must(reallocarray(sources->items, first + count, sizeof(*sources->items)));
	for (size_t i = 0; i < count; i++) {
		struct sql_source source = { .target = name };

		if (!read_snapshot(sources, target, i, &source.snapshot))
			return false;
		source.pid = target_pid(target);
		*place_for(sources, first, &source.snapshot) = source;
	}
	for (size_t i = first; i < sources->count; i++)
		find_names(sources, &sources->items[i].snapshot, target);
	return true;
}

static void warn_of(const struct sql_sources *sources, const struct sql_source *source)
{
	const struct snapshot *snapshot = &source->snapshot;
	const struct sql_needs *needs = &sources->needs;

	if (wants_stats(sources) && snapshot->reason == REASON_LIVE &&
	    text_glibc_was_not_asked(snapshot))
		cli_warn(
			"process %ld: glibc was not asked for its figures, as that might stall the "
			"program; --sample insists",
			source->pid);
	for (size_t i = 0; i < snapshot->warning_count; i++)
		cli_warn("process %ld: %s", source->pid, snapshot->warnings[i]);
	if (reads_history(needs) && !snapshot->tables[TABLE_HISTORY].count &&
	    !snapshot->tables[TABLE_PROCESSES].count)
		cli_warn("process %ld has no history: an older library keeps none", source->pid);
	for (enum table_id table = TABLE_SCAN; table <= TABLE_TYPES; table++) {
		if (needs->tables[table] && !snapshot->tables[TABLE_SCAN].count) {
			cli_warn("process %ld has had no scan, which 'heapledger leaks' makes",
				 source->pid);
			break;
		}
	}
	if (snapshot_is_light(snapshot))
		cli_warn("process %ld is in light mode: its heap's figures are estimates%s",
			 source->pid, snapshot_is_attached(snapshot) ? ", since attach" : "");
	if ((reads_stacks(needs) || needs->tables[TABLE_MODULES]) && stack_text_absence(snapshot))
		cli_warn("process %ld has no call stacks: %s", source->pid,
			 stack_text_absence(snapshot));
}

/* One target is open at a time, so that thousands fit any limit on files or address space. */
bool sql_sources_read(struct sql_sources *sources, char *const *names, int count)
{
	bool *was_asked = cli_must(calloc(count, sizeof(bool))), read = true, is_tree = false;

	/* All are asked before any is waited for, so that idle ones share one wait. */
	for (int i = 0; i < count && wants_stats(sources); i++)
		was_asked[i] = target_is_pid(names[i]) &&
			       post_request(sources, target_try_pid(strtol(names[i], NULL, 10)));
	int64_t asked_ns = os_clock_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < count && read; i++) {
		struct target *target = target_open(names[i], TARGET_READ);

		if (target && wants_stats(sources) &&
		    !await_stats(sources, target, was_asked[i] ? asked_ns : 0))
			warn_of_stale_stats(target);
		read = target && read_target(sources, target, names[i]);
		target_close(target);
	}
	free(was_asked);
	for (size_t i = 0; read && i < sources->count; i++) {
		warn_of(sources, &sources->items[i]);
		is_tree |= sources->items[i].snapshot.tables[TABLE_PROCESSES].count > 0;
	}
	if (read && sources->needs.tables[TABLE_PROCESSES] && !is_tree)
		cli_warn("the table processes has rows only with --tree");
	return read;
}

static void refresh_stats_of_members(struct sql_sources *sources)
{
	struct tree *tree = &sources->tree;
	struct tree later = { .omitted = tree->omitted, .insists = tree->insists };
	size_t stale = 0, asked = 0, running = 0;

	for (size_t i = 0; i < tree->count; i++)
		asked += post_request(sources, tree_open_member(&tree->members[i]));
	int64_t asked_ns = os_clock_ns(CLOCK_MONOTONIC);

	for (size_t i = 0; i < tree->count; i++) {
		struct target *target = tree_open_member(&tree->members[i]);

		running += target != NULL;
		stale += target && !await_stats(sources, target, asked_ns);
		target_close(target);
	}
	if (stale || asked < running)
		cli_warn("%zu of the processes gave no fresh allocator figures, as an idle one "
			 "cannot: see sample_time",
			 stale ? stale : running - asked);
	if (tree_read_again(&later, tree)) {
		tree_release(tree);
		*tree = later;
	}
}

/* The source takes over the member's snapshot. */
static void add_member(struct sql_sources *sources, const struct tree_member *member,
		       const char *name)
{
	struct sql_source *source = &sources->items[sources->count++];
	const struct sql_needs *needs = &sources->needs;

	*source = (struct sql_source){ .target = name, .pid = member->row->pid };
	if (member->snapshot) {
		struct target *target = needs_resident(needs) || needs_names(needs) ?
						tree_open_member(member) :
						NULL;

		source->snapshot = *member->snapshot;
		*member->snapshot = (struct snapshot){ 0 };
		if (target && needs_resident(needs))
			resident_read(target, &source->snapshot);
		find_names(sources, &source->snapshot, target);
		target_close(target);
	}
	source->snapshot.tables[TABLE_PROCESSES] = (struct table){ member->row, 1 };
}

static bool warn_alike(const struct snapshot *a, const struct snapshot *b)
{
	if (a->warning_count != b->warning_count ||
	    !stack_text_absence(a) != !stack_text_absence(b) ||
	    text_glibc_was_not_asked(a) != text_glibc_was_not_asked(b))
		return false;
	for (size_t i = 0; i < a->warning_count; i++)
		if (strcmp(a->warnings[i], b->warnings[i]) != 0)
			return false;
	return true;
}

/* The workers of a service would all repeat the same. */
static void warn_of_members(const struct sql_sources *sources)
{
	const struct snapshot *previous = NULL;

	for (size_t i = 0; i < sources->count; i++) {
		const struct snapshot *snapshot = &sources->items[i].snapshot;

		if (!snapshot->tables[TABLE_GLOBAL].count)
			continue;
		if (!previous || !warn_alike(previous, snapshot))
			warn_of(sources, &sources->items[i]);
		previous = snapshot;
	}
}

bool sql_sources_read_tree(struct sql_sources *sources, const char *name)
{
	struct tree *tree = &sources->tree;

	*tree = (struct tree){ .omitted = omissions_of(&sources->needs),
			       .insists = sources->insists };
	if (!tree_read_named(tree, name))
		return false;
	if (wants_stats(sources) && tree_is_running(tree))
		refresh_stats_of_members(sources);
	if (sources->needs.merged || sources->needs.everything || !tree->count) {
		struct target *first = tree_open_first(tree);

		find_names(sources, &tree->merged, first);
		target_close(first);
	}
	sources->items = cli_must(calloc(tree->count + 1, sizeof(*sources->items)));
	for (size_t i = 0; i < tree->count; i++)
		add_member(sources, &tree->members[i], name);
	warn_of_members(sources);
	if (!tree->count) {
		/* A saved tree has only its merged figures, which the tree goes on owning. */
		sources->items[0] = (struct sql_source){ name, tree->merged.pid, tree->merged };
		sources->items[sources->count++].snapshot.arena = (struct arena){ 0 };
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
