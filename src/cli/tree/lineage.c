#include "cli/tree/lineage.h"

#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/array.h"

/* A pid is taken not to come round again within this time. */
#define REUSE_NS (10.0 * NS_PER_SECOND)

/* A process has started by this tick. */
static int64_t latest_start(const struct node *node)
{
	return node->ticks != TICKS_UNKNOWN ? node->ticks :
					      census_ticks(node->ledger->header.start_boot_ns);
}

static void adopt(struct node *parent, struct node *child)
{
	const struct node *above = parent;

	if (child->parent)
		return;
	while (above && above != child)
		above = above->parent;
	if (!above)
		child->parent = parent;
}

/*
 * A parent had its pid from its own start until it started its child. So a ledger with that pid is
 * the parent's if it was made between the two.
 */
static bool is_ancestor(const struct node *node, int64_t ticks, const struct node *child)
{
	if (node->ticks != TICKS_UNKNOWN)
		return node->ticks == ticks;
	return latest_start(node) >= ticks && latest_start(node) <= latest_start(child);
}

static struct node *find_ancestor(struct census *census, int64_t pid, int64_t ticks,
				  const struct node *child, const struct census_ledger *witness)
{
	for (struct node *node = census_bucket(census, pid); node; node = node->next_in_bucket)
		if (node->own_pid == pid && is_ancestor(node, ticks, child) &&
		    (node_is_gone(node) || census_same_boot(node->ledger, witness))) {
			node->ticks = ticks;
			return node;
		}
	return census_add_gone(census, pid, ticks);
}

/* Whether a process certainly had its pid when the ledger was made. */
static bool was_there_for(const struct node *node, const struct census_ledger *ledger)
{
	if (node_is_gone(node) || !census_same_boot(node->ledger, ledger) ||
	    latest_start(node) > census_ticks(ledger->header.start_boot_ns))
		return false;
	/* In another pid namespace, the same number is another process. */
	if (node->pid != node->own_pid && node->ledger->status.st_dev != ledger->status.st_dev)
		return false;
	if (node->in_proc)
		return true;
	const struct ledger_header *header = &node->ledger->header;

	return (double)ledger->header.start_ns <
	       (double)header->last_active_ns + (double)header->clock_offset_ns + REUSE_NS;
}

/* For a process that has not noted its ancestors, or did so only after its parent had gone. */
static void link_by_parent_pid(const struct census *census, struct node *child)
{
	int64_t pid = child->ledger->header.parent_pid;
	struct node *latest = NULL;

	if (strtol(child->ledger->ancestors, NULL, 10) == pid)
		return;
	for (struct node *node = census_bucket(census, pid); node; node = node->next_in_bucket)
		if (node->own_pid == pid && was_there_for(node, child->ledger) &&
		    (!latest || latest_start(node) > latest_start(latest)))
			latest = node;
	adopt(latest, child);
}

static void link_by_ancestors(struct census *census, struct node *child)
{
	const struct census_ledger *witness = child->ledger;
	long pid, ticks;
	int length;

	for (const char *at = witness->ancestors;
	     sscanf(at, "%18ld:%18ld%n", &pid, &ticks, &length) == 2 && ticks >= 0; at += length) {
		struct node *parent = find_ancestor(census, pid, ticks, child, witness);

		adopt(parent, child);
		child = parent;
	}
}

/* Where the ledgers' account ends at a process that is gone, /proc says who has adopted the rest.
 */
static void link_by_proc(const struct census *census, struct node *child)
{
	struct node *parent = census_running(census, child->proc_parent_pid), *top = child;

	if (!parent || parent->ticks > child->ticks)
		return;
	while (top->parent && !top->parent->in_proc)
		top = top->parent;
	adopt(parent, top);
}

static int younger_first(const void *left, const void *right)
{
	const struct node *a = *(void *const *)left, *b = *(void *const *)right;

	return latest_start(a) != latest_start(b) ? ORDER(latest_start(b), latest_start(a)) :
						    ORDER(b->pid, a->pid);
}

static void list_children(const struct census *census)
{
	struct node **order = cli_must(calloc(census->count + 1, sizeof(void *)));
	size_t count = 0;

	for (struct node *node = census->nodes; node; node = node->next)
		if (node->parent)
			order[count++] = node;
	qsort(order, count, sizeof(void *), younger_first);
	for (size_t i = 0; i < count; i++) {
		order[i]->next_sibling = order[i]->parent->first_child;
		order[i]->parent->first_child = order[i];
	}
	free(order);
}

void lineage_link(struct census *census)
{
	for (struct node *node = census->nodes; node; node = node->next)
		if (node->ledger)
			link_by_parent_pid(census, node);
	for (struct node *node = census->nodes; node; node = node->next)
		if (node->ledger)
			link_by_ancestors(census, node);
	for (struct node *node = census->nodes; node; node = node->next)
		if (node->in_proc)
			link_by_proc(census, node);
	list_children(census);
}

struct node *lineage_of_pid(const struct census *census, int64_t pid)
{
	struct node *latest = census_running(census, pid);

	if (latest)
		return latest;
	for (struct node *node = census_bucket(census, pid); node; node = node->next_in_bucket)
		if (node->pid == pid && (!latest || latest_start(node) > latest_start(latest)))
			latest = node;
	return latest;
}

struct node *lineage_of_start(const struct census *census, int64_t own_pid, int64_t ticks,
			      int64_t start_ns)
{
	for (struct node *node = census_bucket(census, own_pid); node; node = node->next_in_bucket)
		if (node->own_pid == own_pid &&
		    ((ticks != TICKS_UNKNOWN && node->ticks == ticks) ||
		     (node->ledger && node->ledger->header.start_ns == start_ns)))
			return node;
	return NULL;
}

static bool is_of_program(const struct node *node, const char *program)
{
	return node->ledger && !strcmp(node->ledger->header.command, program);
}

static struct node *root_of_program(struct node *node, const char *program)
{
	struct node *root = node;

	for (; node && (node_is_gone(node) || is_of_program(node, program)); node = node->parent)
		if (node->ledger)
			root = node;
	/* A parent that has left no ledger still holds its forks together. */
	return root->ledger->header.is_forked && root->parent && node_is_gone(root->parent) ?
		       root->parent :
		       root;
}

struct node *lineage_of_program(const struct census *census, const char *program)
{
	struct node *running = NULL, *newest = NULL;

	for (struct node *node = census->nodes; node; node = node->next) {
		if (!is_of_program(node, program) || !node->ledger->is_listed)
			continue;
		if (!node->ledger->alive) {
			/* Anybody could displace the user's own with a later date. */
			if ((!geteuid() || node->ledger->status.st_uid == geteuid()) &&
			    (!newest ||
			     node->ledger->header.start_ns > newest->ledger->header.start_ns))
				newest = node;
			continue;
		}
		if (running && running != root_of_program(node, program))
			return NULL;
		running = root_of_program(node, program);
	}
	return running || !newest ? running : root_of_program(newest, program);
}

struct node *lineage_next(const struct node *root, const struct node *node)
{
	if (node->first_child)
		return node->first_child;
	while (node != root && !node->next_sibling)
		node = node->parent;
	return node == root ? NULL : node->next_sibling;
}
