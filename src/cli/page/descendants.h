/*
 * Follows a tree of processes for as long as it is recorded. A process removes its ledger when it
 * exits, so this keeps the ledgers open, and then remembers the last figures of the largest.
 */
#pragma once

#include "cli/tree/tree.h"

struct descendants;

/* For a root whose pid cannot be used again: this command or its child. `first_pid` names the tree.
 */
struct descendants *descendants_of_pid(int64_t root_pid, int64_t first_pid);

/* Keeps `earlier`. */
struct descendants *descendants_of_tree(const struct tree *earlier);

void descendants_free(struct descendants *descendants);

/*
 * Like tree_try_pid. If the tree omits nothing, it also gets the remembered processes. If none
 * runs, the total is of those that were killed at the end, or else of the largest that exited then.
 */
bool descendants_read(struct descendants *descendants, struct tree *tree);

/* As of the last reading. */
bool descendants_are_running(const struct descendants *descendants);

/* A running member, which shows where the files of the tree are; or NULL. */
const struct target *descendants_any_target(const struct descendants *descendants);
