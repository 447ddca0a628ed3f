#include "cli/top/table_model.h"

#include <stdlib.h>
#include <string.h>

#include "base/writer.h"
#include "cli/common/cli.h"
#include "report/tables.h"

const struct field_spec field_specs[FIELD_COUNT] = {
	[FIELD_NAME] = { NULL, UNIT_TEXT },
	[FIELD_DETAIL] = { NULL, UNIT_TEXT },
	[FIELD_TID] = { "TID", UNIT_ID },
	[FIELD_THREADS] = { "THREADS", UNIT_COUNT },
	[FIELD_LIVE] = { "LIVE", UNIT_BYTES },
	[FIELD_BLOCKS] = { "BLOCKS", UNIT_COUNT },
	[FIELD_PEAK] = { "PEAK", UNIT_BYTES },
	[FIELD_GROWTH] = { "GROWTH/s", UNIT_SIGNED_BYTES },
	[FIELD_CHANGE] = { "CHANGE", UNIT_SIGNED_BYTES },
	[FIELD_ALLOCS] = { "ALLOCS/s", UNIT_COUNT },
	[FIELD_ALLOCATED] = { "BYTES/s", UNIT_BYTES },
	[FIELD_ORPHANS] = { "ORPHANS", UNIT_BYTES },
	[FIELD_HANDED] = { "BYTES", UNIT_BYTES },
	[FIELD_FREES] = { "BLOCKS/s", UNIT_COUNT },
	[FIELD_FREED] = { "BYTES/s", UNIT_BYTES },
};

/* clang-format off */
#define LEVELS FIELD_LIVE, FIELD_PEAK, FIELD_GROWTH, FIELD_CHANGE
#define TRAFFIC FIELD_ALLOCS, FIELD_ALLOCATED, FIELD_BLOCKS

static const struct view events_of_pool = { "events", TABLE_POOL_BY_EVENT, FIELD_LIVE, { "EVENT" },
	{ FIELD_NAME, LEVELS, TRAFFIC, FIELD_ORPHANS }, NULL };
static const struct view events_of_thread = { "events", TABLE_THREAD_BY_EVENT, FIELD_LIVE, { "EVENT" },
	{ FIELD_NAME, LEVELS, TRAFFIC }, NULL };
static const struct view pools_of_event = { "pools", TABLE_POOL_BY_EVENT, FIELD_LIVE, { "POOL" },
	{ FIELD_NAME, LEVELS, TRAFFIC, FIELD_ORPHANS }, NULL };
static const struct view events_of_account = { "events", TABLE_ACCOUNT_BY_EVENT, FIELD_LIVE, { "EVENT" },
	{ FIELD_NAME, LEVELS, FIELD_BLOCKS }, NULL };

/* Accounts have no allocation rates, because each thread that exits lowers their sums. */
const struct view views[VIEWS] = {
	[VIEW_POOLS] = { "pools", TABLE_POOL, FIELD_LIVE, { "POOL" },
		{ FIELD_NAME, FIELD_THREADS, LEVELS, TRAFFIC, FIELD_ORPHANS }, &events_of_pool },
	[VIEW_THREADS] = { "threads", TABLE_THREAD, FIELD_LIVE, { "THREAD", "POOL" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_TID, LEVELS, TRAFFIC }, &events_of_thread },
	[VIEW_EVENTS] = { "events", TABLE_GLOBAL_BY_EVENT, FIELD_LIVE, { "EVENT" },
		{ FIELD_NAME, LEVELS, TRAFFIC, FIELD_ORPHANS }, &pools_of_event },
	[VIEW_HANDOFFS] = { "handoffs", TABLE_HANDOFFS, FIELD_HANDED, { "FROM", "TO" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_HANDED, FIELD_FREED, FIELD_BLOCKS, FIELD_FREES }, NULL },
	[VIEW_ALLOCATOR] = { .name = "allocator" },
	[VIEW_ACCOUNTS] = { "accounts", TABLE_ACCOUNT, FIELD_LIVE, { "USER", "HOST" },
		{ FIELD_NAME, FIELD_DETAIL, LEVELS, FIELD_BLOCKS }, &events_of_account },
};
/* clang-format on */

const char *view_title(const struct view *view, enum field field)
{
	return field_specs[field].title ? field_specs[field].title :
					  view->titles[field - FIELD_NAME];
}

static const char *or_blank(const char *text)
{
	return text ? text : "";
}

/* A row's values in the key columns of a table. The lengths keep any two names apart. */
static const char *key_of(struct arena *arena, enum table_id table, void *row)
{
	const struct table_spec *spec = &table_specs[table];
	char key[2048];
	struct writer out = writer_fixed(key, sizeof(key));

	for (const struct column *column = spec->columns; column < spec->columns + spec->key_count;
	     column++) {
		if (column->type == COLUMN_INTEGER) {
			writer_format(&out, "%020ld", *column_integer(column, row));
			continue;
		}
		const char *text = or_blank(*column_text(column, row));

		writer_format(&out, "%s %zu ", text, strlen(text));
	}
	return arena_text(arena, key);
}

struct keyed_row {
	const char *key;
	const void *row;
};

/* One table of an earlier reading, sorted by key. */
struct lookup {
	struct keyed_row *rows;
	size_t count;
};

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct keyed_row *)a)->key, ((const struct keyed_row *)b)->key);
}

static struct lookup lookup_make(struct arena *arena, const struct reading *reading,
				 enum table_id table)
{
	struct lookup lookup = { .count = reading ? reading->snapshot.tables[table].count : 0 };

	lookup.rows = cli_must(arena_array(arena, lookup.count + 1, sizeof(*lookup.rows)));
	for (size_t i = 0; i < lookup.count; i++) {
		void *row = table_row(&reading->snapshot, table, i);

		lookup.rows[i] = (struct keyed_row){ key_of(arena, table, row), row };
	}
	qsort(lookup.rows, lookup.count, sizeof(*lookup.rows), compare_keys);
	return lookup;
}

/* A row that did not exist yet stood at zero. */
static const void *lookup_find(const struct lookup *lookup, const char *key)
{
	static const union {
		struct summary_row summary;
		struct handoff_row handoff;
	} nothing;
	const struct keyed_row wanted = { .key = key };
	const struct keyed_row *found =
		bsearch(&wanted, lookup->rows, lookup->count, sizeof(wanted), compare_keys);

	return found ? found->row : &nothing;
}

/* The rate of a sum that should only rise. */
static int64_t rise(const struct poller *poller, int64_t now, int64_t before)
{
	return now < before ? FIGURE_NULL : poller_rate(poller, now - before);
}

static void fill_allocation_rates(int64_t *figures, const struct poller *poller,
				  enum table_id table, const struct summary_row *now,
				  const struct summary_row *before)
{
	figures[FIELD_ALLOCS] = figures[FIELD_ALLOCATED] = FIGURE_NULL;
	if (table != TABLE_THREAD && table != TABLE_THREAD_BY_EVENT) {
		figures[FIELD_ALLOCS] =
			rise(poller, now->lifetime_count_alloc, before->lifetime_count_alloc);
		figures[FIELD_ALLOCATED] =
			rise(poller, now->lifetime_bytes_alloc, before->lifetime_bytes_alloc);
	} else if (poller->previous && !strcmp(or_blank(poller->previous->snapshot.reset_time),
					       or_blank(poller->latest->snapshot.reset_time))) {
		/* Threads have only the sums that a reset takes back. */
		figures[FIELD_ALLOCS] = rise(poller, now->count_alloc, before->count_alloc);
		figures[FIELD_ALLOCATED] = rise(poller, now->bytes_alloc, before->bytes_alloc);
	}
}

static void fill_summary(struct model_row *row, const struct poller *poller, enum table_id table,
			 const struct summary_row *now, const struct summary_row *before,
			 const struct summary_row *baseline)
{
	int64_t *figures = row->figures;

	figures[FIELD_TID] = now->thread_os_id;
	figures[FIELD_THREADS] = now->threads_live;
	figures[FIELD_LIVE] = now->current_bytes;
	figures[FIELD_BLOCKS] = now->current_count;
	figures[FIELD_PEAK] = now->high_bytes;
	figures[FIELD_ORPHANS] = now->orphan_bytes;
	figures[FIELD_GROWTH] = poller_rate(poller, now->current_bytes - before->current_bytes);
	figures[FIELD_CHANGE] = poller->point_count > 1 ?
					now->current_bytes - baseline->current_bytes :
					FIGURE_NULL;
	fill_allocation_rates(figures, poller, table, now, before);
	row->peak_error = now->high_bytes_error;
}

static void fill_handoff(struct model_row *row, const struct poller *poller,
			 const struct handoff_row *now, const struct handoff_row *before)
{
	row->texts[0] = or_blank(now->from_pool);
	row->texts[1] = or_blank(now->to_pool);
	row->figures[FIELD_HANDED] = now->bytes;
	row->figures[FIELD_BLOCKS] = now->count;
	row->figures[FIELD_FREED] = rise(poller, now->lifetime_bytes, before->lifetime_bytes);
	row->figures[FIELD_FREES] = rise(poller, now->lifetime_count, before->lifetime_count);
}

static void name_summary(struct model_row *row, const struct view *view,
			 const struct summary_row *source)
{
	const char *name = source->event_name, *detail = NULL;

	if (view->table == TABLE_POOL || view == &pools_of_event) {
		name = source->pool;
	} else if (view->table == TABLE_THREAD) {
		name = source->thread_name;
		detail = source->pool;
	} else if (view->table == TABLE_ACCOUNT) {
		name = source->user;
		detail = source->host;
	}
	row->texts[0] = or_blank(name);
	row->texts[1] = or_blank(detail);
}

static bool passes(const struct model_row *row, const struct view *view, const char *filter)
{
	char tid[24] = "";

	if (view->table == TABLE_THREAD)
		writer_print(tid, sizeof(tid), "%ld", row->figures[FIELD_TID]);
	return strcasestr(row->texts[0], filter) || strcasestr(row->texts[1], filter) ||
	       !strcmp(tid, filter);
}

/* Names and ids rise, and figures fall. Ties go by key, so that equal rows keep their places. */
static int compare_rows(const void *first, const void *second, void *context)
{
	const struct model_request *request = context;
	const struct model_row *a = first, *b = second;
	enum field field = request->order;
	int order =
		(a->figures[field] < b->figures[field]) - (a->figures[field] > b->figures[field]);

	if (field_specs[field].unit == UNIT_TEXT)
		order = strverscmp(a->texts[field - FIELD_NAME], b->texts[field - FIELD_NAME]);
	if (field_specs[field].unit == UNIT_ID)
		order = -order;
	if (!order)
		return strcmp(a->key, b->key);
	return request->reversed ? -order : order;
}

static void add_rows(struct table_model *model, const struct poller *poller,
		     const struct model_request *request)
{
	const struct snapshot *latest = &poller->latest->snapshot;
	enum table_id table = model->view->table;
	struct arena *arena = &model->arena;
	struct lookup previous = lookup_make(arena, poller->previous, table);
	struct lookup baseline = lookup_make(arena, poller->baseline, table);

	model->rows =
		cli_must(arena_array(arena, latest->tables[table].count + 1, sizeof(*model->rows)));
	for (size_t i = 0; i < latest->tables[table].count; i++) {
		void *now = table_row(latest, table, i);

		if (request->opened_key &&
		    strcmp(key_of(arena, request->view->table, now), request->opened_key) != 0)
			continue;
		struct model_row row = { .key = key_of(arena, table, now) };

		if (table == TABLE_HANDOFFS) {
			fill_handoff(&row, poller, now, lookup_find(&previous, row.key));
		} else {
			name_summary(&row, model->view, now);
			fill_summary(&row, poller, table, now, lookup_find(&previous, row.key),
				     lookup_find(&baseline, row.key));
		}
		if (passes(&row, model->view, request->filter))
			model->rows[model->count++] = row;
	}
	qsort_r(model->rows, model->count, sizeof(*model->rows), compare_rows, (void *)request);
}

void table_model_fill(struct table_model *model, const struct poller *poller,
		      const struct model_request *request)
{
	const struct reading *previous = poller->previous ? poller->previous : poller->latest;

	table_model_release(model);
	model->view = request->opened_key ? request->view->inner : request->view;
	fill_summary(
		&model->total, poller, TABLE_GLOBAL, snapshot_global(&poller->latest->snapshot),
		snapshot_global(&previous->snapshot), snapshot_global(&poller->baseline->snapshot));
	if (model->view->fields[0])
		add_rows(model, poller, request);
	cli_must(model->arena.failed ? NULL : model);
}

void table_model_release(struct table_model *model)
{
	arena_release(&model->arena);
	*model = (struct table_model){ 0 };
}
