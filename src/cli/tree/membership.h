/* Makes the members of a tree, whether they come from ledgers or from a dump. */
#pragma once

#include "cli/tree/members.h"

void members_reserve(struct tree *tree, size_t capacity);

/* Takes over the snapshot, which is from malloc. Without one, the process is a running one. */
struct tree_member *member_add(struct tree *tree, struct snapshot *snapshot,
			       const struct tree_member *parent);

/*
 * Says from where a member has its inherited blocks. `origin` stands for the farthest ancestor that
 * has no snapshot and no member with one below it, and `origins` has room for a number per member.
 */
void member_join_family(struct tree *tree, struct tree_member *member, int64_t origin,
			int64_t *origins);

/* Sets in_total. */
void members_choose_total(struct tree *tree);
