#include "cli/tree/shares.h"

#include <sys/param.h>

#include "base/texts.h"
#include "cli/common/array.h"
#include "report/tables.h"

struct shares shares_collect(const struct tree *tree, enum table_id table)
{
	struct shares shares = { 0 };

	array_each(member, tree->members, tree->count)
		for (size_t i = 0; member->snapshot && i < member->snapshot->tables[table].count;
		     i++)
			array_add(shares.list, shares.count,
				  (struct share){ member, table,
						  table_row(member->snapshot, table, i), 0 });
	return shares;
}

static int compare_keys(const struct share *a, const struct share *b)
{
	const struct table_spec *spec = &table_specs[a->table];
	int order = ORDER(a->id, b->id);

	for (size_t i = 0; !order && i < spec->key_count; i++)
		if (spec->columns[i].type == COLUMN_ENUM)
			order = ORDER(*column_enum(&spec->columns[i], a->row),
				      *column_enum(&spec->columns[i], b->row));
		else if (spec->columns[i].type == COLUMN_TEXT)
			order = compare_texts(*column_text(&spec->columns[i], a->row),
					      *column_text(&spec->columns[i], b->row));
	if (!order && a->table == TABLE_SIZES)
		order = ORDER(((struct size_row *)a->row)->low_bytes,
			      ((struct size_row *)b->row)->low_bytes);
	/* The stack "(other)" has the same id for each kind of mapping. */
	if (!order && a->table == TABLE_MAPPINGS)
		order = compare_texts(((struct mapping_row *)a->row)->kind,
				      ((struct mapping_row *)b->row)->kind);
	if (!order && a->table == TABLE_TRENDS && !a->id)
		order = compare_texts(((struct trend_row *)a->row)->name,
				      ((struct trend_row *)b->row)->name);
	return order;
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	int order = compare_keys(a, b);

	return order ? order : ORDER(a->member, b->member);
}

void shares_sort(struct shares shares)
{
	array_sort(shares.list, shares.count, sizeof(struct share), compare_shares);
}

bool shares_next_group(struct shares shares, struct shares *group)
{
	size_t first = group->list ? group->list - shares.list + group->count : 0, end = first;

	if (first == shares.count)
		return false;
	while (end < shares.count && !compare_keys(&shares.list[first], &shares.list[end]))
		end++;
	*group = (struct shares){ shares.list + first, end - first };
	return true;
}

static int compare_with_member(const void *member, const void *share)
{
	return ORDER((const struct tree_member *)member, ((const struct share *)share)->member);
}

const struct share *shares_find(struct shares group, const struct tree_member *member)
{
	return bsearch(member, group.list, group.count, sizeof(struct share), compare_with_member);
}

/*
 * A ledger knows how much was inherited, but not which blocks. So whatever a member's ancestors own
 * in this group is taken to be the same blocks, and of the rest the largest amount in each family
 * is taken to include the others. The result is the least that the figures allow.
 */
int64_t shares_inherited_once(const struct tree *tree, struct shares group, holding_fn *holding_of)
{
	int64_t *most = NULL, total = 0;

	array_each(share, group.list, group.count) {
		int64_t left =
			share->member->row->in_total ? holding_of(share, group).inherited : 0;

		for (const struct tree_member *above = share->member->forked_from;
		     above && left > 0; above = above->forked_from) {
			const struct share *theirs = shares_find(group, above);

			if (theirs && above->row->in_total)
				left -= MAX(holding_of(theirs, group).own, 0);
		}
		if (left <= 0)
			continue;
		if (!most)
			most = cli_must(calloc(tree->count, sizeof(*most)));
		figure_add(&total, left - most[share->member->family]);
		most[share->member->family] = MAX(most[share->member->family], left);
	}
	free(most);
	return total;
}
