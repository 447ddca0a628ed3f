/* The rows that the members of a tree have in one table, in groups that become one row each. */
#pragma once

#include "cli/tree/members.h"

struct share {
	const struct tree_member *member;
	enum table_id table;
	void *row;
	int64_t id; /* for a call stack, its id in the merged snapshot */
};

struct shares {
	struct share *list;
	size_t count;
};

/* What one share has of one figure: what its process allocated itself, and what it inherited. */
struct holding {
	int64_t own, inherited;
};

typedef struct holding holding_fn(const struct share *share, struct shares group);

/* Every member's rows. The caller frees the list. */
struct shares shares_collect(const struct tree *tree, enum table_id table);

/* Puts shares with equal ids and equal text keys together, and those in the order of the members.
 */
void shares_sort(struct shares shares);

/* Steps through the groups of sorted shares, from a zeroed one. Returns false after the last. */
bool shares_next_group(struct shares shares, struct shares *group);

/* The member's share in a group, or NULL. */
const struct share *shares_find(struct shares group, const struct tree_member *member);

/* How much the members in the total have inherited beyond what they own, counting it once. */
int64_t shares_inherited_once(const struct tree *tree, struct shares group, holding_fn *holding_of);
