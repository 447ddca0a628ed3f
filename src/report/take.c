#include "report/take.h"

#include "base/os.h"
#include "base/sort.h"
#include "report/allocator_tables.h"
#include "report/figures.h"
#include "report/history_table.h"
#include "report/inherited.h"
#include "report/names.h"
#include "report/notes.h"
#include "report/stack_tables.h"
#include "report/tables.h"
struct reading {
	struct snapshot *snapshot;
	struct tally tally;
	struct names names;
};

static int64_t known_if(bool is_known, int64_t figure)
{
	return is_known && figure >= 0 ? figure : FIGURE_NULL;
}

static void describe_since_version_2(const struct ledger_view *view, struct summary_row *out)
{
	const struct ledger_header *header = view->header;
	bool is_new = header->version > 1, has_resident = is_new && header->resident_ns;
	int64_t old_block_bytes = header->high_realloc_bytes;

	if (is_new)
		out->last_active_ns = header->last_active_ns + header->clock_offset_ns;
	if (has_resident)
		out->resident_ns = header->resident_ns + header->clock_offset_ns;
	out->high_realloc_bytes = known_if(
		is_new, old_block_bytes < out->high_bytes ? old_block_bytes : out->high_bytes);
	out->mapped_bytes = known_if(is_new && header->records_mappings &&
					     !view_extension(view)->inheritance_is_due,
				     header->mapped_bytes);
	out->resident_bytes = known_if(has_resident, header->resident_bytes);
	out->high_resident_bytes = known_if(has_resident, header->high_resident_bytes);
	out->parent_pid = known_if(is_new, header->parent_pid);
}

static void describe_process(struct reading *reading, struct summary_row *out)
{
	const struct ledger_header *header = reading->tally.view->header;
	amount inherited = amount_max(amount_load(&header->inherited_free), NOTHING);

	out->high_ns = header->high_ns;

	describe_since_version_2(reading->tally.view, out);
	out->inherited_free_count = inherited[COUNT];
	out->inherited_free_bytes = inherited[BYTES];
}

static int64_t threads_exited(const struct tally *tally, const struct row *row)
{
	const struct name *pool = view_find(tally->view, row->record.key[ROW_SUBJECT], RECORD_NAME);

	return pool && pool->threads_exited > 0 ? pool->threads_exited : 0;
}

static void describe_account(struct reading *reading, ref at, struct summary_row *out)
{
	const struct record *account = view_find(reading->tally.view, at, RECORD_ACCOUNT);

	out->user = names_of(&reading->names, account ? account->key[ACCOUNT_USER] : 0);
	out->host = names_of(&reading->names, account ? account->key[ACCOUNT_HOST] : 0);
}

static void add_shared_row(struct reading *reading, const struct row_tally *shared,
			   enum table_id table, size_t ordinal)
{
	struct summary_row *out = table_add(reading->snapshot, table);
	ref subject = shared->row->record.key[ROW_SUBJECT];
	enum scope scope = (enum scope)(table / 2);
	bool knows_inherited = reading->tally.view->header->version > 1 &&
			       reading->tally.view->header->knows_inherited;

	figures_of_shared_row(&reading->tally, shared, out);
	out->ordinal = ordinal;
	out->inherited_count = known_if(knows_inherited, shared->inherited[COUNT]);
	out->inherited_bytes = known_if(knows_inherited, shared->inherited[BYTES]);
	if (table % 2)
		out->event_name = names_of(&reading->names, shared->row->record.key[ROW_EVENT]);
	if (table == TABLE_GLOBAL)
		describe_process(reading, out);
	if (table == TABLE_POOL) {
		out->threads_live = shared->threads_live;
		out->threads_exited = threads_exited(&reading->tally, shared->row);
	}
	if (scope == SCOPE_POOL)
		out->pool = names_of(&reading->names, subject);
	else if (scope == SCOPE_ACCOUNT)
		describe_account(reading, subject, out);
	else if (scope == SCOPE_USER)
		out->user = names_of(&reading->names, subject);
	else if (scope == SCOPE_HOST)
		out->host = names_of(&reading->names, subject);
}

_Static_assert(TABLE_HOST == 2 * SCOPE_HOST, "each scope has two tables, in the same order");

/* Returns TABLE_COUNT for a row that is damaged or left out. */
static enum table_id table_of(const struct row *row)
{
	uint32_t scope = row ? row->record.key[ROW_SCOPE] : SCOPES;

	return scope < SCOPES ? 2 * scope + (row->record.key[ROW_EVENT] != 0) : TABLE_COUNT;
}

/* Returns false for a row that was made in advance and never used. */
static bool is_used(const struct tally *tally, const struct row_tally *shared, enum table_id table)
{
	return shared->sums.lifetime_alloc[COUNT] || shared->sums.alloc[COUNT] ||
	       shared->row->high.of[COUNT] || (shared->inherited[COUNT] && table <= TABLE_POOL) ||
	       table == TABLE_GLOBAL ||
	       (table == TABLE_POOL &&
		(shared->threads_live || threads_exited(tally, shared->row)));
}

static void add_shared_rows(struct reading *reading)
{
	const struct tally *tally = &reading->tally;
	size_t count = tally->counts[RECORD_ROW], sizes[TABLE_COUNT + 1] = { 0 };
	enum table_id *tables = arena_array(&reading->snapshot->arena, count, sizeof(*tables));

	if (!tables)
		return;
	for (size_t i = 0; i < count; i++)
		sizes[tables[i] = table_of(tally->rows[i].row)]++;
	for (enum table_id table = 0; table < TABLE_THREAD; table++)
		if (!table_reserve(reading->snapshot, table, sizes[table]))
			return;
	for (size_t i = 0, ordinals[TABLE_COUNT + 1] = { 0 }; i < count; ordinals[tables[i++]]++)
		if (tables[i] != TABLE_COUNT && is_used(tally, &tally->rows[i], tables[i]))
			add_shared_row(reading, &tally->rows[i], tables[i], ordinals[tables[i]]);
	reading->names.is_damaged |= sizes[TABLE_GLOBAL] != 1;
}

static bool started_before(const void *first, const void *second)
{
	const struct meter_tally *a = first, *b = second;

	return a->thread_id != b->thread_id ? a->thread_id < b->thread_id : a->event < b->event;
}

static void add_thread_row(struct reading *reading, const struct meter_tally *own,
			   enum table_id table)
{
	struct summary_row *out = table_add(reading->snapshot, table);
	int64_t os_id = own->thread->os_id;
	char name[THREAD_NAME_BYTES];

	for (int i = 0; i < THREAD_NAME_BYTES; i++)
		name[i] = own->thread->name[i];
	figures_of_thread_row(&reading->tally, own, out);
	out->thread_id = own->thread_id;
	out->thread_os_id = os_id > 0 ? os_id : FIGURE_NULL;
	out->thread_name = notes_copy_text(reading->snapshot, name, sizeof(name));
	out->pool = names_of(&reading->names, own->thread->named_pool);
	if (table == TABLE_THREAD_BY_EVENT)
		out->event_name = names_of(&reading->names, own->event);
}

static void add_thread_rows(struct reading *reading, enum table_id table,
			    const struct meter_tally *meters, size_t count)
{
	const void **live = arena_array(&reading->snapshot->arena, count, sizeof(*live));
	size_t live_count = 0;

	for (size_t i = 0; live && i < count; i++)
		if (meters[i].meter && meters[i].total->meter)
			live[live_count++] = &meters[i];
	if (!table_reserve(reading->snapshot, table, live_count))
		return;
	sort_pointers(live, live_count, started_before);
	for (size_t i = 0; i < live_count; i++)
		add_thread_row(reading, live[i], table);
}

static void fit_into_global_row(struct snapshot *snapshot)
{
	if (snapshot->tables[TABLE_GLOBAL].count != 1)
		return;
	for (enum table_id table = TABLE_GLOBAL_BY_EVENT; table <= TABLE_THREAD_BY_EVENT; table++)
		for (size_t i = 0; i < snapshot->tables[table].count; i++)
			figures_fit_into(table_row(snapshot, table, i), snapshot_global(snapshot));
}

static void add_handoffs(struct reading *reading)
{
	size_t count = reading->tally.counts[RECORD_HANDOFF];

	if (!table_reserve(reading->snapshot, TABLE_HANDOFFS, count))
		return;
	for (size_t i = 0; i < count; i++) {
		const struct handoff *handoff = reading->tally.handoffs[i].handoff;
		amount ever = amount_max(reading->tally.handoffs[i].sum, NOTHING);
		amount since = amount_max(ever - amount_load(&handoff->reset_sum), NOTHING);

		if (!handoff->record.key[HANDOFF_FROM])
			continue;
		*(struct handoff_row *)table_add(reading->snapshot,
						 TABLE_HANDOFFS) = (struct handoff_row){
			.from_pool = names_of(&reading->names, handoff->record.key[HANDOFF_FROM]),
			.to_pool = names_of(&reading->names, handoff->record.key[HANDOFF_TO]),
			.count = since[COUNT],
			.bytes = since[BYTES],
			.lifetime_count = ever[COUNT],
			.lifetime_bytes = ever[BYTES],
		};
	}
}

/* If a small ledger changed much while it was read, this reads it again and keeps the best. */
static const char *tally_steadily(struct tally *best, const struct ledger_view *view,
				  struct snapshot *snapshot)
{
	enum { READINGS = 4, SMALL_LEDGER_UNITS = (4 << 20) / LEDGER_UNIT_BYTES };
	bool with_accounts = !(snapshot->omitted & OMIT_ACCOUNTS);
	const char *error = tally_ledger(best, view, with_accounts, &snapshot->arena);

	for (int i = 1; i < READINGS && !error && best->has_moved_much &&
			view->header->used < SMALL_LEDGER_UNITS;
	     i++) {
		struct tally other;

		error = tally_ledger(&other, view, with_accounts, &snapshot->arena);
		if (!error && other.moved_bytes < best->moved_bytes)
			*best = other;
	}
	return error;
}

const char *snapshot_take(struct snapshot *snapshot, const struct ledger_view *view,
			  enum snapshot_reason reason)
{
	const struct ledger_header *header = view->header;
	struct reading reading = { .snapshot = snapshot };
	struct tally *tally = &reading.tally;
	const char *error = tally_steadily(tally, view, snapshot);

	if (error)
		return error;
	if (!names_begin(&reading.names, snapshot, view, tally->counts[RECORD_NAME]))
		return NO_MEMORY;
	snapshot->pid = header->pid;
	snapshot->command = notes_copy_text(snapshot, header->command, sizeof(header->command));
	snapshot->time_ns = os_clock_ns(CLOCK_REALTIME);
	snapshot->start_ns = header->start_ns;
	snapshot->reset_ns = header->reset_ns;
	snapshot->reason = reason;
	snapshot->ledger_version = header->version;
	if (header->version > 1)
		inherited_add_to_rows(tally, &snapshot->arena);
	add_shared_rows(&reading);
	add_thread_rows(&reading, TABLE_THREAD, tally->threads, tally->counts[RECORD_THREAD]);
	add_thread_rows(&reading, TABLE_THREAD_BY_EVENT, tally->thread_events,
			tally->counts[RECORD_THREAD_EVENT]);
	fit_into_global_row(snapshot);
	snapshot->clamps = tally->clamps;
	add_handoffs(&reading);
	notes_read(snapshot, view);
	allocator_tables_read(snapshot, view);
	if (header->version > 1 && !(snapshot->omitted & OMIT_STACKS))
		stack_tables_read(reading.names);
	if (header->version > 1 && !(snapshot->omitted & OMIT_HISTORY))
		history_table_read(reading.names);
	if (snapshot->arena.failed)
		return NO_MEMORY;
	return reading.names.is_damaged ? DAMAGED_LEDGER : NULL;
}
