/*
 * A process with all its descendants: running or dead, also those that init has adopted. It asks
 * nothing of the processes, and keeps no file open. Only one thread at a time may use it.
 * docs/services.md gives the rules by which the figures are merged.
 */
#pragma once

#include "cli/target/target.h"
#include "cli/tree/members.h"

/*
 * Each fills a tree that is zeroed but for its first two fields, or returns false after telling the
 * user why. Release the tree either way.
 *
 * Of a dump, the tree is the last snapshot of each of its processes. A dump that `report --tree`
 * wrote gives its merged snapshot again, and no members.
 */
bool tree_read(struct tree *tree, struct target *root);

/*
 * The same for a TARGET as the user gave it. A pid need not have a ledger or still run, if some
 * descendant has one. A program's name stands for the root of that program's processes.
 */
bool tree_read_named(struct tree *tree, const char *name);

/* For a pid, with or without a ledger. It says nothing if no process of the tree has one. */
bool tree_try_pid(struct tree *tree, int64_t pid);

/*
 * The present state of an earlier tree, even if its root has gone or its pid was used again. It
 * says nothing if no process of the tree has a ledger any more.
 */
bool tree_read_again(struct tree *tree, const struct tree *earlier);

/* Whether it is what `report --tree` wrote. */
static inline bool tree_is_saved(const struct tree *tree)
{
	return !tree->count && tree->merged.tables[TABLE_PROCESSES].count;
}

/* Whether a process with a ledger was running when the tree was read. False for a dump. */
bool tree_is_running(const struct tree *tree);

/* The target of a member that is still running, or NULL without a word. */
struct target *tree_open_member(const struct tree_member *member);

/* The same for the first such member. In a name_request, it shows where the program's files are. */
struct target *tree_open_first(const struct tree *tree);

/* Keeps the first two fields. */
void tree_release(struct tree *tree);
