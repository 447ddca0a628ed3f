/* Makes the members of a tree, whether they come from ledgers or from a dump. */
#pragma once

#include "cli/target/target.h"
#include "cli/tree/members.h"

void members_reserve(struct tree *tree, size_t capacity);

/* A snapshot for a member, or NULL after telling the user why. */
struct snapshot *member_read(struct target *target, size_t index, unsigned omitted);

/* For a snapshot from malloc, or NULL. */
void member_discard(struct snapshot *snapshot);

/* Takes over the snapshot, which is from malloc. Without one, the process is a running one. */
struct tree_member *member_add(struct tree *tree, struct snapshot *snapshot,
			       const struct tree_member *parent);

/*
 * Says from where a member has its inherited blocks. `origin` stands for the farthest ancestor that
 * has no snapshot and no member with one below it.
 */
void member_join_family(struct tree *tree, struct tree_member *member, int64_t origin);

/* Sets in_total. */
void members_choose_total(struct tree *tree);
