/*
 * Follows a tree of processes for as long as it is recorded. A process removes its ledger when it
 * exits, so this keeps the ledgers open, and then remembers the last figures of the largest.
 */
#pragma once

#include "cli/tree/tree.h"

/* A process that ends this shortly before its tree does, as under a shell script, saw the end. */
#define NEAR_THE_END_NS INT64_C(2000000000)

struct descendants;

/* For a root whose pid cannot be used again: this command or its child. `first_pid` names the tree.
 */
struct descendants *descendants_of_pid(int64_t root_pid, int64_t first_pid);

/* Keeps `earlier`. */
struct descendants *descendants_of_tree(const struct tree *earlier);

void descendants_free(struct descendants *descendants);

/*
 * Like tree_try_pid. If the tree omits nothing, it also gets the remembered processes. If all have
 * exited, the total is that of the largest one that saw the end.
 */
bool descendants_read(struct descendants *descendants, struct tree *tree);

/* As of the last reading. */
bool descendants_are_running(const struct descendants *descendants);

/* A running member, which shows where the files of the tree are; or NULL. */
const struct target *descendants_any_target(const struct descendants *descendants);
