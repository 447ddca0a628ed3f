/* What a forked child still holds from before the fork. The heap's own figures leave it out. */
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"

enum { LEAST_BYTES = 1 << 20 };

static void offer_stacks(const struct snapshot *snapshot, struct finding *finding)
{
	const struct stack_row *rows = snapshot->tables[TABLE_STACKS].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_STACKS].count; i++)
		if (rows[i].inherited_bytes >= finding->bytes / 10)
			finding_offer(finding,
				      (struct holder){ .scope = SERIES_STACK,
						       .stack = &rows[i],
						       .bytes = rows[i].inherited_bytes,
						       .measure = HELD_SINCE_FORK,
						       .rank = (double)rows[i].inherited_bytes });
}

static void offer_pools(const struct snapshot *snapshot, struct finding *finding)
{
	const struct summary_row *rows = snapshot->tables[TABLE_POOL].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_POOL].count; i++)
		if (rows[i].inherited_bytes >= finding->bytes / 10)
			finding_offer(finding,
				      (struct holder){ .scope = SERIES_POOL,
						       .name = rows[i].pool,
						       .bytes = rows[i].inherited_bytes,
						       .measure = HELD_SINCE_FORK,
						       .rank = (double)rows[i].inherited_bytes });
}

void find_inherited(struct explanation *explanation)
{
	int64_t bytes = snapshot_global(explanation->snapshot)->inherited_bytes;

	if (bytes < LEAST_BYTES || bytes < explanation->heap_bytes / 10)
		return;
	struct finding *finding = explanation_add(explanation, "inherited");

	finding->bytes = bytes;
	offer_stacks(explanation->snapshot, finding);
	if (!finding->holder_count)
		offer_pools(explanation->snapshot, finding);
	say(&finding->text, "It inherited %s at its fork that it %s not freed.",
	    human_bytes(bytes).text, explanation->can_watch ? "has" : "had");
}
