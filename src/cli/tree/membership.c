#include "cli/tree/membership.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "report/tables.h"

enum { TOGETHER_SECONDS = 10 };

void members_reserve(struct tree *tree, size_t capacity)
{
	tree->members =
		cli_must(arena_array(&tree->merged.arena, capacity, sizeof(*tree->members)));
	cli_must(table_reserve(&tree->merged, TABLE_PROCESSES, capacity));
}

struct snapshot *member_read(struct target *target, size_t index, unsigned omitted)
{
	struct snapshot *snapshot = cli_must(calloc(1, sizeof(*snapshot)));

	snapshot->omitted = omitted;
	if (target_read_at(target, index, snapshot))
		return snapshot;
	free(snapshot);
	return NULL;
}

void member_discard(struct snapshot *snapshot)
{
	if (snapshot)
		snapshot_release(snapshot);
	free(snapshot);
}

static void describe(struct process_row *row, const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);

	row->pid = snapshot->pid;
	row->parent_pid = total->parent_pid;
	row->command = snapshot->command;
	row->title = table_variable(snapshot, "title");
	row->state = snapshot_state(snapshot);
	row->current_count = total->current_count;
	row->current_bytes = total->current_bytes;
	row->high_bytes = total->high_bytes;
	row->inherited_bytes = total->inherited_bytes;
	row->mapped_bytes = total->mapped_bytes;
	row->start_ns = snapshot->start_ns;
	row->last_active_ns = total->last_active_ns;
	table_each(const struct trend_row, trend, snapshot, TABLE_TRENDS)
		if (trend->scope == SERIES_GLOBAL) {
			row->trend = trend->trend;
			row->growth_bytes_per_second = trend->growth_bytes_per_second;
		}
}

struct tree_member *member_add(struct tree *tree, struct snapshot *snapshot,
			       const struct tree_member *parent)
{
	const struct table_spec *spec = &table_specs[TABLE_PROCESSES];
	struct process_row *row = table_add(&tree->merged, TABLE_PROCESSES);
	struct tree_member *member = &tree->members[tree->count];

	for (size_t i = 0; i < spec->column_count; i++)
		if (spec->columns[i].type == COLUMN_INTEGER)
			*column_integer(&spec->columns[i], row) = FIGURE_NULL;
	row->state = PROCESS_RUNNING;
	row->trend = TREND_NONE;
	row->in_total = 0;
	if (snapshot)
		describe(row, snapshot);
	*member = (struct tree_member){
		.row = row, .snapshot = snapshot, .parent = parent, .family = tree->count++
	};
	return member;
}

/* A fork keeps the command's name, and exec gives a new one. */
static bool is_same_program(const struct tree_member *one, const struct tree_member *other)
{
	return !strcmp(one->snapshot->command, other->snapshot->command);
}

void member_join_family(struct tree *tree, struct tree_member *member, int64_t origin)
{
	const struct tree_member *above = member->parent;

	if (!member->snapshot || !snapshot_is_forked(member->snapshot))
		return;
	while (above && !above->snapshot)
		above = above->parent;
	if (above && is_same_program(above, member)) {
		member->forked_from = above;
		member->family = above->family;
		return;
	}
	member->origin = origin;
	for (const struct tree_member *other = tree->members; origin && other < member; other++)
		if (other->origin == origin && is_same_program(other, member))
			member->family = other->family;
}

static bool choose_state(struct tree *tree, enum process_state state)
{
	bool has_any = false;

	array_each(member, tree->members, tree->count) {
		member->row->in_total = member->snapshot && member->row->state == state;
		has_any |= member->row->in_total;
	}
	return has_any;
}

/* A worker that was at work for a while, and fell silent just as a sibling began, has made way for
 * it. */
static bool was_replaced(const struct tree *tree, const struct tree_member *member, int64_t end_ns)
{
	const struct process_row *row = member->row;

	if (row->last_active_ns >= end_ns - TOGETHER_SECONDS * NS_PER_SECOND ||
	    row->last_active_ns - row->start_ns < NS_PER_SECOND)
		return false;
	for (const struct tree_member *next = member + 1; next < tree->members + tree->count;
	     next++)
		if (next->row->parent_pid == row->parent_pid &&
		    llabs(next->row->start_ns - row->last_active_ns) < 2 * NS_PER_SECOND &&
		    next->row->start_ns - row->start_ns >= NS_PER_SECOND)
			return true;
	return false;
}

/*
 * A ledger does not know when its process died. One that last used the heap long before the
 * youngest began may have died before that, so it is left out unless one that stays descends from
 * it.
 */
static void leave_out_earlier_deaths(struct tree *tree)
{
	struct tree_member *end = tree->members + tree->count;
	int64_t youngest = 0, end_ns = 0;

	for (const struct tree_member *member = tree->members; member < end; member++) {
		if (member->row->in_total)
			youngest = MAX(youngest, member->row->start_ns);
		end_ns = MAX(end_ns, member->row->last_active_ns);
	}
	for (const struct tree_member *member = tree->members; member < end; member++) {
		int64_t last_active = member->row->last_active_ns;

		if (last_active && (last_active < youngest - TOGETHER_SECONDS * NS_PER_SECOND ||
				    was_replaced(tree, member, end_ns))) {
			member->row->in_total = 0;
			continue;
		}
		for (const struct tree_member *above = member->parent;
		     above && member->row->in_total; above = above->parent)
			above->row->in_total = above->row->state == PROCESS_DEAD;
	}
}

void members_choose_total(struct tree *tree)
{
	const struct tree_member *last = NULL;

	if (choose_state(tree, PROCESS_RUNNING))
		return;
	if (choose_state(tree, PROCESS_DEAD)) {
		leave_out_earlier_deaths(tree);
		return;
	}
	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].snapshot &&
		    (!last || tree->members[i].snapshot->time_ns > last->snapshot->time_ns))
			last = &tree->members[i];
	if (last)
		last->row->in_total = 1;
}
