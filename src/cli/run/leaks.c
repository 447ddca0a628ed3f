#include "cli/run/leaks.h"

#include <string.h>
#include <sys/param.h>

#include "cli/common/cli.h"
#include "cli/run/runtime_blocks.h"
#include "cli/symbols/stack_names.h"
#include "report/tables.h"

struct search {
	struct snapshot *snapshot;
	const struct suppressions *suppressions;
};

/* A frame that matches no pattern gets a note. */
static bool is_suppressed(struct search *search, const struct call_stack *stack)
{
	const struct suppressions *patterns = search->suppressions;

	for (struct frame_walk walk = frame_walk_of(search->snapshot, stack);
	     patterns->count && frame_walk_next(&walk);) {
		const struct frame *frame = walk.frame;

		if (!frame->note &&
		    ((frame->module && suppressions_match(patterns, frame->module->module)) ||
		     suppressions_match(patterns, frame->function) ||
		     suppressions_match(patterns, frame->full_function) ||
		     suppressions_match(patterns, frame->file)))
			return true;
		((struct frame *)frame)->note = search;
	}
	return false;
}

static void sort_stacks(struct leaks *leaks, struct search *search)
{
	struct snapshot *snapshot = search->snapshot;
	const struct stack_row *rows = snapshot->tables[TABLE_STACKS].rows;
	size_t count = snapshot->tables[TABLE_STACKS].count;
	int64_t in_stacks_bytes = 0;

	leaks->stacks = cli_must(arena_array(&snapshot->arena, count + 1, sizeof(void *)));
	for (size_t i = 0; i < count; i++) {
		const struct stack_row *row = &rows[i];

		if (row->current_bytes <= 0)
			continue;
		in_stacks_bytes += row->current_bytes;
		if (runtime_c_keeps(row) || runtime_cxx_keeps(snapshot, &row->stack))
			leaks->runtime_bytes += row->current_bytes;
		else if (is_suppressed(search, &row->stack))
			leaks->suppressed_bytes += row->current_bytes;
		else
			leaks->stacks[leaks->stack_count++] = row;
	}
	/* The sums differ if the stacks ran out of memory, or threads ran during the exit. */
	leaks->bytes =
		MAX(leaks->bytes, in_stacks_bytes) - leaks->runtime_bytes - leaks->suppressed_bytes;
}

struct leaks leaks_find(struct snapshot *snapshot, const struct suppressions *suppressions)
{
	const char *setting = table_variable(snapshot, "heapledger_stacks");
	struct leaks leaks = { .bytes = snapshot_global(snapshot)->current_bytes,
			       .has_every_stack = setting && !strcmp(setting, "all") };

	if (suppressions_match(suppressions, snapshot->command))
		return (struct leaks){ .suppressed_bytes = leaks.bytes };
	if (!leaks.has_every_stack)
		return leaks;
	stacks_name_lazily(snapshot, &(struct name_request){ 0 });
	sort_stacks(&leaks, &(struct search){ snapshot, suppressions });
	return leaks;
}
