#include "cli/tree/tree.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc_stat.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "cli/target/ledger_file.h"
#include "cli/tree/from_dump.h"
#include "cli/tree/lineage.h"
#include "cli/tree/membership.h"
#include "cli/tree/merge.h"
#include "cli/tree/pss.h"
#include "report/notes.h"

/* NULL if the ledger has gone since the census, or after a warning if it cannot be read. */
static struct snapshot *read_ledger(const struct tree *tree, const struct node *node)
{
	const struct census_ledger *ledger = node->ledger;
	struct located place = { .pid = node->pid };

	place.fd = file_open_regular(AT_FDCWD, ledger->path, 0, &place.status);
	if (place.fd < 0)
		return NULL;
	struct snapshot *snapshot = cli_must(calloc(1, sizeof(*snapshot)));

	memcpy(&place.header, &ledger->header, sizeof(place.header));
	snapshot->omitted = tree->omitted;
	const char *problem = target_read_located(&place, snapshot);

	if (!problem && snapshot->start_ns == ledger->header.start_ns)
		return snapshot;
	if (problem)
		cli_warn("the tree lacks the figures of %s: %s", ledger->path, problem);
	member_discard(snapshot);
	return NULL;
}

/* A ledger may name any ancestor, so it is believed only if that one could have become its owner.
 */
static bool is_believable(const struct node *node, const struct node *root)
{
	uid_t owner = node->ledger->status.st_uid;

	return node->in_proc || !root->ledger || !root->ledger->status.st_uid ||
	       root->ledger->status.st_uid == owner;
}

static const struct tree_member *nearest_member(const struct node *node, const struct node *root)
{
	while (node != root && !node->parent->member)
		node = node->parent;
	return node == root ? NULL : node->parent->member;
}

static int64_t origin_of(const struct node *node, const struct node *root)
{
	const struct node *origin = node->parent;

	while (origin && origin != root && origin->parent && node_is_gone(origin->parent))
		origin = origin->parent;
	return (int64_t)(uintptr_t)origin;
}

static const char *read_title(struct snapshot *merged, int64_t pid)
{
	char title[PROC_TITLE_BYTES];

	return proc_title_read(pid, title) ? notes_copy_text(merged, title, sizeof(title)) : NULL;
}

static struct tree_member *add_node(struct tree *tree, const struct node *node,
				    const struct node *root)
{
	/* The ledger of a running process is no longer its own once that has called exec. */
	bool has_ledger = node->ledger && (node->ledger->alive || !node->in_proc) &&
			  is_believable(node, root);
	struct snapshot *snapshot = has_ledger ? read_ledger(tree, node) : NULL;
	int64_t rss_bytes = node->in_proc ? proc_resident_bytes(node->pid) : FIGURE_NULL;

	if (!snapshot && (!node->in_proc || !proc_has_memory(node->pid)))
		return NULL;
	struct tree_member *member = member_add(tree, snapshot, nearest_member(node, root));
	struct process_row *row = member->row;

	row->pid = node->pid;
	if (node->parent && (node != root || row->parent_pid == FIGURE_NULL))
		row->parent_pid = node->parent->pid;
	if (snapshot)
		member->path = arena_text(&tree->merged.arena, node->ledger->path);
	else
		row->command = notes_copy_text(&tree->merged, node->command, NAME_BYTES);
	if (node->in_proc && row->state == PROCESS_RUNNING) {
		row->rss_bytes = rss_bytes;
		row->title = read_title(&tree->merged, node->pid);
	}
	return member;
}

static bool has_figures(const struct tree *tree)
{
	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].snapshot)
			return true;
	return false;
}

static bool finish(struct tree *tree)
{
	if (!has_figures(tree))
		return false;
	members_choose_total(tree);
	merge_members(tree);
	return true;
}

/* Releases the census. Returns false, without a word, if no process of the tree has a ledger. */
static bool read_from(struct tree *tree, struct census *census, struct node *root)
{
	struct pss_reading pss = { 0 };

	members_reserve(tree, census->count);
	for (struct node *node = root; node; node = lineage_next(root, node)) {
		if (node->in_proc && node->pid == getpid())
			continue;
		census_ask_process(census, node);
		node->member = add_node(tree, node, root);
		if (!node->member)
			continue;
		member_join_family(tree, node->member, origin_of(node, root));
		if (pss.tree || node->member->snapshot)
			pss_offer(&pss, tree);
	}
	if (root)
		tree->root = (struct tree_root){ root->own_pid, root->ticks,
						 root->ledger ? root->ledger->header.start_ns : 0 };
	census_release(census);
	pss_finish(&pss);
	if (finish(tree))
		return true;
	tree_release(tree);
	return false;
}

static struct census *take_census(const char *path)
{
	struct census *census = census_take(path);

	lineage_link(census);
	return census;
}

bool tree_read(struct tree *tree, struct target *root)
{
	if (!target_view(root))
		return from_dump_read(tree, root) && (!tree->count || finish(tree));
	struct census *census = take_census(target_path(root));

	if (read_from(tree, census, census_find(census, target_view(root)->header)))
		return true;
	/* Its file may be gone, but it can still be read through the target. */
	struct snapshot *snapshot = member_read(root, 0, tree->omitted);

	if (!snapshot)
		return false;
	members_reserve(tree, 1);
	member_add(tree, snapshot, NULL);
	return finish(tree);
}

/* The ledgers of a service may be in a directory that only its processes know. */
static bool locate_first_ledger(int64_t pid, struct located *found)
{
	while (pid && !locate_has_ledger(pid, found))
		pid = proc_first_child(pid);
	return pid;
}

static bool try_pid(struct tree *tree, int64_t pid, bool yields_to_dead_ledger)
{
	struct located found;
	struct census *census = take_census(locate_first_ledger(pid, &found) ? found.path : NULL);
	struct node *root = lineage_of_pid(census, pid);

	/* After `heapledger run ... &`, a shell's $! is the wrapper's pid. */
	if (root && root->in_proc && !root->ledger && proc_is_this_command(pid) &&
	    root->first_child && !root->first_child->next_sibling)
		root = root->first_child;
	if (yields_to_dead_ledger && root && root->ledger && !root->in_proc)
		root = NULL;
	return read_from(tree, census, root);
}

bool tree_try_pid(struct tree *tree, int64_t pid)
{
	return try_pid(tree, pid, false);
}

static bool try_program(struct tree *tree, const char *name)
{
	if (!target_is_program_name(name))
		return false;
	struct census *census = take_census(NULL);

	return read_from(tree, census, lineage_of_program(census, name));
}

bool tree_read_named(struct tree *tree, const char *name)
{
	/* target_open chooses among dead ledgers of one pid, and says why where it finds none. */
	if (target_is_pid(name) ? try_pid(tree, strtol(name, NULL, 10), true) :
				  try_program(tree, name))
		return true;
	struct target *target = target_open(name, TARGET_READ);
	bool done = target && tree_read(tree, target);

	target_close(target);
	return done;
}

bool tree_read_again(struct tree *tree, const struct tree *earlier)
{
	const struct tree_root *root = &earlier->root;
	const char *path = NULL;

	for (size_t i = 0; !path && i < earlier->count; i++)
		path = earlier->members[i].path;
	struct census *census = take_census(path);

	return read_from(tree, census,
			 lineage_of_start(census, root->own_pid, root->ticks, root->start_ns));
}

static bool is_running(const struct tree_member *member)
{
	return member->path && member->row->state == PROCESS_RUNNING;
}

bool tree_is_running(const struct tree *tree)
{
	for (size_t i = 0; i < tree->count; i++)
		if (is_running(&tree->members[i]))
			return true;
	return false;
}

struct target *tree_open_member(const struct tree_member *member)
{
	struct target *target = is_running(member) ? target_try_pid(member->row->pid) : NULL;

	if (!target || target_view(target)->header->start_ns == member->snapshot->start_ns)
		return target;
	target_close(target);
	return NULL;
}

struct target *tree_open_first(const struct tree *tree)
{
	struct target *target = NULL;

	for (size_t i = 0; !target && i < tree->count; i++)
		target = tree_open_member(&tree->members[i]);
	return target;
}

void tree_release(struct tree *tree)
{
	array_each(member, tree->members, tree->count)
		member_discard(member->snapshot);
	snapshot_release(&tree->merged);
	*tree = (struct tree){ .omitted = tree->omitted, .insists = tree->insists };
}
