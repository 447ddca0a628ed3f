#include "cli/profile/ledger_source.h"

#include <string.h>
#include <time.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/symbols/frame_table.h"
#include "cli/symbols/namer.h"
#include "report/resident_parts.h"
#include "report/tables.h"

/* pprof wants a range for each module, where a ledger has only addresses within the file. */
#define MODULE_END (UINT64_C(1) << 40)

struct reader {
	struct named_profile *profile;
	struct snapshot *snapshot;
	struct namer *namer;
	const struct mapping **mappings; /* for each module */
	htab_t sites;
	struct arena scratch;
};

static bool knows_resident_mappings(const struct snapshot *snapshot)
{
	const struct mapping_row *rows = snapshot->tables[TABLE_MAPPINGS].rows;

	return snapshot_global(snapshot)->mapped_bytes != FIGURE_NULL &&
	       (snapshot->tables[TABLE_MAPPINGS].count ? rows[0].resident_bytes != FIGURE_NULL :
							 resident_is_from_outside(snapshot));
}

static void set_origin(struct named_profile *profile, const struct snapshot *snapshot)
{
	const char *setting = table_variable(snapshot, "heapledger_stacks");
	int64_t last_active = snapshot_global(snapshot)->last_active_ns;
	bool is_dead = snapshot->reason == REASON_DEAD;
	char description[512];

	snprintf(description, sizeof(description), "%.300s [%ld]%s", snapshot->command,
		 snapshot->pid,
		 is_dead			 ? ", as it died" :
		 snapshot->reason == REASON_EXIT ? ", at its exit" :
						   "");
	named_set_origin(
		profile,
		(struct origin){
			.description = description,
			.taken_ns = is_dead && last_active ? last_active : snapshot->time_ns,
			.is_ledger = true,
			.is_exact = setting && !strcmp(setting, "all"),
			.has = { true, true, true, true, true,
				 [INHERITED_BYTES] =
					 snapshot_global(snapshot)->inherited_bytes != FIGURE_NULL,
				 [MAPPED_BYTES] =
					 snapshot_global(snapshot)->mapped_bytes != FIGURE_NULL,
				 [RESIDENT_BYTES] = knows_resident_mappings(snapshot) },
		});
}

/* pprof takes the first mapping for the program, so the libraries come in a second pass. */
static void add_mappings(struct reader *reader, bool libraries)
{
	const struct module_row *modules = reader->snapshot->tables[TABLE_MODULES].rows;

	for (size_t i = 0; i < reader->snapshot->tables[TABLE_MODULES].count; i++)
		if ((strstr(basename(modules[i].module), ".so") != NULL) == libraries)
			reader->mappings[i] = named_add_mapping(
				reader->profile, (struct mapping){ .path = modules[i].module,
								   .build_id = modules[i].build_id,
								   .code_end = MODULE_END });
}

static struct site *site_at(struct reader *reader, struct code_address address)
{
	struct frame_entry *entry =
		frame_table_entry(reader->sites, &reader->scratch, address.module, address.offset);

	if (!entry->note)
		entry->note = named_add_site(reader->profile,
					     module_of_address(reader->snapshot, address) ?
						     reader->mappings[address.module] :
						     NULL,
					     address.offset, namer_find(reader->namer, address));
	return entry->note;
}

/* The stack comes with its figures, and gets its sites here. */
static void add_stack(struct reader *reader, const struct call_stack *calls,
		      struct named_stack stack)
{
	const char *pool = reader->profile->naming.pool;

	if (pool && (!calls->pool || strcmp(calls->pool, pool) != 0))
		return;
	stack.sites = cli_must(calloc(calls->depth + 1, sizeof(void *)));
	for (int figure = 0; figure < HEAP_FIGURES; figure++)
		if (stack.figures[figure] == FIGURE_NULL)
			stack.figures[figure] = 0;
	for (; stack.depth < calls->depth; stack.depth++)
		stack.sites[stack.depth] = site_at(reader, calls->addresses[stack.depth]);
	if (!stack.depth) {
		const char *name = calls->id ? "(unknown)" : "(other)";
		struct source_frame frame = { .function = name, .full_function = name };

		stack.sites[stack.depth++] = named_add_site(reader->profile, NULL, 0,
							    (struct source_frames){ &frame, 1 });
	}
	named_add_stack(reader->profile, stack);
	free(stack.sites);
}

static void add_stacks(struct reader *reader)
{
	const struct table *tables = reader->snapshot->tables;

	for (size_t i = 0; i < tables[TABLE_STACKS].count; i++) {
		const struct stack_row *row = table_row(reader->snapshot, TABLE_STACKS, i);

		add_stack(reader, &row->stack,
			  (struct named_stack){
				  .figures = { row->current_count, row->current_bytes,
					       row->count_alloc, row->bytes_alloc,
					       row->bytes_at_peak, row->inherited_bytes },
				  .live_bytes_error = row->current_bytes_error > 0 ?
							      row->current_bytes_error :
							      0,
			  });
	}
	for (size_t i = 0; i < tables[TABLE_MAPPINGS].count; i++) {
		const struct mapping_row *row = table_row(reader->snapshot, TABLE_MAPPINGS, i);

		add_stack(reader, &row->stack,
			  (struct named_stack){
				  .figures = { [MAPPED_BYTES] = row->mapped_bytes,
					       [RESIDENT_BYTES] = row->resident_bytes } });
	}
}

void ledger_source_add(struct named_profile *profile, struct snapshot *snapshot,
		       const struct target *target)
{
	struct reader reader = {
		.profile = profile,
		.snapshot = snapshot,
		.namer = namer_begin(snapshot, target, &profile->naming.search),
		.mappings =
			cli_must(calloc(snapshot->tables[TABLE_MODULES].count + 1, sizeof(void *))),
		.sites = frame_table_create(),
	};

	set_origin(profile, snapshot);
	add_mappings(&reader, false);
	add_mappings(&reader, true);
	add_stacks(&reader);
	namer_end(reader.namer);
	htab_delete(reader.sites);
	arena_release(&reader.scratch);
	free(reader.mappings);
}
