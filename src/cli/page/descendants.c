#include "cli/page/descendants.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"
#include "cli/tree/membership.h"
#include "cli/tree/merge.h"

/* A process that ends this shortly before its tree does, as under a shell script, saw the end. */
#define NEAR_THE_END_NS (2 * NS_PER_SECOND)

/* Each open ledger takes a file descriptor. */
enum { MOST_OPEN = 512, MOST_ENDED = 64 };

struct descendants {
	int64_t root_pid, first_pid;
	const struct tree *earlier; /* or NULL */
	bool are_running;
	struct target *open[MOST_OPEN]; /* the oldest first */
	size_t open_count;
	struct ended {
		struct target *target;
		int64_t size_bytes, time_ns;
	} ended[MOST_ENDED];
	size_t ended_count;
};

struct descendants *descendants_of_pid(int64_t root_pid, int64_t first_pid)
{
	struct descendants *descendants = cli_must(calloc(1, sizeof(*descendants)));

	descendants->root_pid = root_pid;
	descendants->first_pid = first_pid;
	return descendants;
}

struct descendants *descendants_of_tree(const struct tree *earlier)
{
	struct descendants *descendants =
		descendants_of_pid(earlier->merged.pid, earlier->merged.pid);

	descendants->earlier = earlier;
	return descendants;
}

void descendants_free(struct descendants *descendants)
{
	if (!descendants)
		return;
	for (size_t i = 0; i < descendants->open_count; i++)
		target_close(descendants->open[i]);
	for (size_t i = 0; i < descendants->ended_count; i++)
		target_close(descendants->ended[i].target);
	free(descendants);
}

static int64_t size_of(const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);
	int64_t bytes = total->high_bytes;

	figure_add(&bytes, total->inherited_bytes);
	return bytes > total->high_resident_bytes ? bytes : total->high_resident_bytes;
}

/* After an exec, the ledger looks like that of a killed process, but its file is gone or new. */
static bool has_ended(const struct target *target, const struct snapshot *snapshot)
{
	return snapshot->reason == REASON_EXIT ||
	       (!target_called_exec(target) && access(target_path(target), F_OK) == 0);
}

/* Takes over the target. */
static void remember(struct descendants *descendants, struct target *target)
{
	struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };
	bool is_wanted = target_read(target, &snapshot) && has_ended(target, &snapshot);
	struct ended newest = { target, is_wanted ? size_of(&snapshot) : 0,
				os_clock_ns(CLOCK_REALTIME) };
	struct ended *list = descendants->ended, *smallest = list;

	snapshot_release(&snapshot);
	if (is_wanted && descendants->ended_count < MOST_ENDED) {
		list[descendants->ended_count++] = newest;
		return;
	}
	for (size_t i = 0; i < descendants->ended_count; i++)
		smallest = list[i].size_bytes < smallest->size_bytes ? &list[i] : smallest;
	if (is_wanted && newest.size_bytes >= smallest->size_bytes) {
		target = smallest->target;
		*smallest = newest;
	}
	target_close(target);
}

static void note_endings(struct descendants *descendants)
{
	size_t kept = 0;

	for (size_t i = 0; i < descendants->open_count; i++) {
		if (target_is_alive(descendants->open[i]))
			descendants->open[kept++] = descendants->open[i];
		else
			remember(descendants, descendants->open[i]);
	}
	descendants->open_count = kept;
}

static bool is_open(const struct descendants *descendants, int64_t pid)
{
	for (size_t i = 0; i < descendants->open_count; i++)
		if (target_pid(descendants->open[i]) == pid)
			return true;
	return false;
}

static void note_newcomers(struct descendants *descendants, const struct tree *tree)
{
	array_each(one, tree->members, tree->count) {
		if (one->row->state != PROCESS_RUNNING)
			continue;
		descendants->are_running = true;
		if (descendants->open_count == MOST_OPEN || is_open(descendants, one->row->pid))
			continue;
		struct target *target = tree_open_member(one);

		if (target)
			descendants->open[descendants->open_count++] = target;
	}
}

static const struct tree_member *moved(const struct tree *to, const struct tree *from,
				       const struct tree_member *member)
{
	return member ? &to->members[member - from->members] : NULL;
}

static void take_members(struct tree *to, struct tree *from)
{
	array_each(old, from->members, from->count) {
		struct tree_member *member =
			member_add(to, old->snapshot, moved(to, from, old->parent));

		*member->row = *old->row;
		if (!old->snapshot)
			member->row->command = arena_text(&to->merged.arena, old->row->command);
		member->forked_from = moved(to, from, old->forked_from);
		member->family = old->family;
		old->snapshot = NULL;
	}
}

static void add_ended(struct tree *tree, const struct ended *ended)
{
	struct tree_member *member = tree->members;

	while (member < tree->members + tree->count &&
	       member->row->pid != target_pid(ended->target))
		member++;
	if (member == tree->members + tree->count) {
		struct snapshot *snapshot = member_read(ended->target, 0, 0);

		if (!snapshot)
			return;
		member_add(tree, snapshot, NULL)->row->pid = target_pid(ended->target);
	}
	member->end_ns = ended->time_ns;
}

static int64_t end_of(const struct tree_member *member)
{
	return member->snapshot ? MAX(member->end_ns, member->row->last_active_ns) : 0;
}

/* The last to exit is usually a shell, and says nothing of the program that it ran. */
static void choose_among_ended(struct tree *tree)
{
	struct tree_member *end = tree->members + tree->count, *largest = NULL;
	int64_t end_ns = 0;
	bool has_dead = false;

	for (const struct tree_member *one = tree->members; one < end; one++) {
		if (one->row->in_total && one->row->state == PROCESS_RUNNING)
			return;
		end_ns = MAX(end_ns, end_of(one));
	}
	for (struct tree_member *one = tree->members; one < end; one++) {
		bool saw_the_end = one->snapshot && end_of(one) >= end_ns - NEAR_THE_END_NS;

		one->row->in_total = saw_the_end && one->row->state == PROCESS_DEAD;
		has_dead |= one->row->in_total;
		if (saw_the_end &&
		    (!largest || size_of(one->snapshot) > size_of(largest->snapshot)))
			largest = one;
	}
	if (largest && !has_dead)
		largest->row->in_total = 1;
}

/* A process that has exited is not the first member, but the tree keeps its name. */
static void name_after(struct tree *tree, int64_t pid)
{
	for (size_t i = 0; i < tree->count; i++) {
		const struct process_row *row = tree->members[i].row;

		if (row->pid != pid)
			continue;
		tree->merged.pid = row->pid;
		tree->merged.command = row->command;
		tree->merged.start_ns = row->start_ns;
		return;
	}
}

static void add_remembered(const struct descendants *descendants, struct tree *tree)
{
	struct tree present = *tree;

	*tree = (struct tree){ .insists = present.insists };
	members_reserve(tree, present.count + descendants->ended_count);
	take_members(tree, &present);
	tree_release(&present);
	for (size_t i = 0; i < descendants->ended_count; i++)
		add_ended(tree, &descendants->ended[i]);
	if (!tree->count)
		return;
	members_choose_total(tree);
	choose_among_ended(tree);
	merge_members(tree);
	name_after(tree, descendants->first_pid);
}

bool descendants_read(struct descendants *descendants, struct tree *tree)
{
	if (descendants->earlier)
		tree_read_again(tree, descendants->earlier);
	else
		tree_try_pid(tree, descendants->root_pid);
	note_endings(descendants);
	/* In the middle of an exec, the root has no ledger. */
	descendants->are_running = !tree->count && proc_has_memory(descendants->root_pid);
	note_newcomers(descendants, tree);
	if (!tree->omitted && descendants->ended_count)
		add_remembered(descendants, tree);
	return tree->count;
}

bool descendants_are_running(const struct descendants *descendants)
{
	return descendants->are_running;
}

const struct target *descendants_any_target(const struct descendants *descendants)
{
	return descendants->open_count ? descendants->open[descendants->open_count - 1] : NULL;
}
