#include "cli/run/leaks.h"

#include <string.h>
#include <sys/param.h>

#include "cli/run/runtime_blocks.h"
#include "cli/symbols/frame_table.h"
#include "report/tables.h"

struct search {
	struct snapshot *snapshot;
	const struct suppressions *suppressions;
	struct namer *namer;
	htab_t unsuppressed; /* addresses that match no pattern have a note */
};

static bool matches_address(const struct search *search, struct code_address address)
{
	const struct module_row *module = module_of_address(search->snapshot, address);

	if (module && suppressions_match(search->suppressions, module->module))
		return true;
	struct source_frames frames = namer_find(search->namer, address);

	for (size_t i = 0; i < frames.count; i++)
		if (suppressions_match(search->suppressions, frames.list[i].function) ||
		    suppressions_match(search->suppressions, frames.list[i].full_function) ||
		    suppressions_match(search->suppressions, frames.list[i].file))
			return true;
	return false;
}

static bool is_suppressed(struct search *search, const struct call_stack *stack)
{
	for (size_t depth = 0; search->suppressions->count && depth < stack->depth; depth++) {
		struct code_address address = stack->addresses[depth];
		struct frame_entry *entry =
			frame_table_entry(search->unsuppressed, &search->snapshot->arena,
					  address.module, address.offset);

		if (!entry->note && matches_address(search, address))
			return true;
		entry->note = entry;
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
		if (runtime_c_keeps(snapshot, row) ||
		    runtime_cxx_keeps(snapshot, search->namer, &row->stack))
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
	const struct binary_search usual_places = { 0 };
	struct search search = { snapshot, suppressions, namer_begin(snapshot, NULL, &usual_places),
				 frame_table_create() };

	sort_stacks(&leaks, &search);
	htab_delete(search.unsuppressed);
	namer_end(search.namer);
	return leaks;
}
