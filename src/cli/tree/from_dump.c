#include "cli/tree/from_dump.h"

#include "cli/common/array.h"
#include "cli/tree/membership.h"

struct processes {
	struct snapshot **list;
	size_t count;
};

static void keep_if_new(struct processes *found, struct snapshot *snapshot)
{
	for (size_t i = 0; i < found->count; i++)
		if (snapshot_same_process(found->list[i], snapshot)) {
			member_discard(snapshot);
			return;
		}
	array_add(found->list, found->count, snapshot);
}

static int older_first(const void *left, const void *right)
{
	const struct snapshot *a = *(void *const *)left, *b = *(void *const *)right;
	int order = ORDER(a->start_ns, b->start_ns);

	return order ? order : ORDER(a->pid, b->pid);
}

/* Of those that had the pid, the parent is the last to have started before the child. */
static const struct tree_member *find_parent(const struct tree *tree, const struct snapshot *child)
{
	for (size_t i = tree->count; i--;)
		if (tree->members[i].row->pid == snapshot_global(child)->parent_pid)
			return &tree->members[i];
	return NULL;
}

static void add_members(struct tree *tree, struct processes found)
{
	array_sort(found.list, found.count, sizeof(void *), older_first);
	members_reserve(tree, found.count);
	for (size_t i = 0; i < found.count; i++) {
		const struct summary_row *total = snapshot_global(found.list[i]);
		struct tree_member *member =
			member_add(tree, found.list[i], find_parent(tree, found.list[i]));

		if (member->row->state == PROCESS_RUNNING)
			member->row->rss_bytes = total->resident_bytes;
		member_join_family(tree, member, total->parent_pid);
	}
}

bool from_dump_read(struct tree *tree, struct target *dump)
{
	struct processes found = { 0 };
	bool done = true;

	for (size_t i = target_snapshot_count(dump); done && i--;) {
		struct snapshot *snapshot = member_read(dump, i, 0);

		done = snapshot;
		bool is_merged = done && snapshot->tables[TABLE_PROCESSES].count;

		if (is_merged && !found.count) {
			tree->merged = *snapshot;
			free(snapshot);
			return true;
		}
		if (done && !is_merged)
			keep_if_new(&found, snapshot);
		else
			member_discard(snapshot);
	}
	add_members(tree, found);
	free(found.list);
	return done;
}
