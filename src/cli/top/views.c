#include "cli/top/views.h"

#include "cli/top/poller.h"

const struct field_spec field_specs[FIELD_COUNT] = {
	[FIELD_NAME] = { NULL, UNIT_TEXT, 0 },
	[FIELD_DETAIL] = { NULL, UNIT_TEXT, 0 },
	[FIELD_PLACE] = { NULL, UNIT_TEXT, 0 },
	[FIELD_TID] = { "TID", UNIT_ID, 7 },
	[FIELD_THREADS] = { "THREADS", UNIT_COUNT, 7 },
	[FIELD_LIVE] = { "LIVE", UNIT_BYTES, 0 },
	[FIELD_BLOCKS] = { "BLOCKS", UNIT_COUNT, 0 },
	[FIELD_PEAK] = { "PEAK", UNIT_BYTES, 0 },
	[FIELD_GROWTH] = { "GROWTH/s", UNIT_SIGNED_BYTES, 0 },
	[FIELD_CHANGE] = { "CHANGE", UNIT_SIGNED_BYTES, 0 },
	[FIELD_ALLOCS] = { "ALLOCS/s", UNIT_COUNT, 0 },
	[FIELD_ALLOCATED] = { "BYTES/s", UNIT_BYTES, 0 },
	[FIELD_ORPHANS] = { "ORPHANS", UNIT_BYTES, 0 },
	[FIELD_HANDED] = { "BYTES", UNIT_BYTES, 0 },
	[FIELD_FREES] = { "BLOCKS/s", UNIT_COUNT, 0 },
	[FIELD_FREED] = { "BYTES/s", UNIT_BYTES, 0 },
	[FIELD_TREND] = { "TREND", UNIT_SIGNED_BYTES, 11 },
	[FIELD_ERROR] = { "ERROR", UNIT_BYTES, 5 },
	[FIELD_AT_PEAK] = { "AT-PEAK", UNIT_BYTES, 0 },
	[FIELD_DEPTH] = { "DEPTH", UNIT_ID, 5 },
	[FIELD_INHERITED] = { "INHERITED", UNIT_BYTES, 9 },
	[FIELD_MAPPED] = { "MAPPED", UNIT_BYTES, 0 },
	[FIELD_RESIDENT] = { "RESIDENT", UNIT_BYTES, 0 },
	[FIELD_RANGES] = { "COUNT", UNIT_COUNT, 7 },
	[FIELD_PID] = { "PID", UNIT_ID, 7 },
	[FIELD_PARENT] = { "PARENT", UNIT_ID, 7 },
	[FIELD_RSS] = { "RSS", UNIT_BYTES, 0 },
	[FIELD_TEMPORARY] = { "TEMPORARY", UNIT_COUNT, 0 },
	[FIELD_PSS] = { "PSS", UNIT_BYTES, 0 },
};

/* clang-format off */
#define LEVELS FIELD_LIVE, FIELD_PEAK, FIELD_GROWTH, FIELD_CHANGE
#define TRAFFIC FIELD_ALLOCS, FIELD_ALLOCATED, FIELD_BLOCKS

static const struct view frames_of_stack = { "frames", TABLE_STACK_FRAMES, FIELD_DEPTH,
	{ "FUNCTION", "SOURCE", "MODULE" },
	{ FIELD_NAME, FIELD_DETAIL, FIELD_PLACE, FIELD_DEPTH }, NULL, SERIES_SCOPES };
static const struct view events_of_pool = { "events", TABLE_POOL_BY_EVENT, FIELD_LIVE, { "EVENT" },
	{ FIELD_NAME, LEVELS, TRAFFIC, FIELD_ORPHANS }, &views[VIEW_STACKS], SERIES_SCOPES };
static const struct view events_of_thread = { "events", TABLE_THREAD_BY_EVENT, FIELD_LIVE, { "EVENT" },
	{ FIELD_NAME, LEVELS, TRAFFIC }, NULL, SERIES_SCOPES };
static const struct view pools_of_event = { "pools", TABLE_POOL_BY_EVENT, FIELD_LIVE, { "POOL" },
	{ FIELD_NAME, LEVELS, TRAFFIC, FIELD_ORPHANS }, &views[VIEW_STACKS], SERIES_SCOPES };
static const struct view events_of_account = { "events", TABLE_ACCOUNT_BY_EVENT, FIELD_LIVE, { "EVENT" },
	{ FIELD_NAME, LEVELS, FIELD_BLOCKS }, NULL, SERIES_SCOPES };

/* Accounts have no allocation rates, because each thread that exits lowers their sums. */
const struct view views[VIEWS] = {
	[VIEW_POOLS] = { "pools", TABLE_POOL, FIELD_LIVE, { "POOL" },
		{ FIELD_NAME, FIELD_THREADS, LEVELS, TRAFFIC, FIELD_ORPHANS, FIELD_TREND,
		  FIELD_INHERITED }, &events_of_pool, SERIES_POOL },
	[VIEW_THREADS] = { "threads", TABLE_THREAD, FIELD_LIVE, { "THREAD", "POOL" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_TID, LEVELS, TRAFFIC }, &events_of_thread, SERIES_SCOPES },
	[VIEW_EVENTS] = { "events", TABLE_GLOBAL_BY_EVENT, FIELD_LIVE, { "EVENT" },
		{ FIELD_NAME, LEVELS, TRAFFIC, FIELD_ORPHANS, FIELD_TREND, FIELD_INHERITED },
		&pools_of_event, SERIES_EVENT },
	[VIEW_HANDOFFS] = { "handoffs", TABLE_HANDOFFS, FIELD_HANDED, { "FROM", "TO" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_HANDED, FIELD_FREED, FIELD_BLOCKS, FIELD_FREES },
		NULL, SERIES_SCOPES },
	[VIEW_ALLOCATOR] = { .name = "allocator" },
	[VIEW_ACCOUNTS] = { "accounts", TABLE_ACCOUNT, FIELD_LIVE, { "USER", "HOST" },
		{ FIELD_NAME, FIELD_DETAIL, LEVELS, FIELD_BLOCKS }, &events_of_account, SERIES_SCOPES },
	[VIEW_STACKS] = { "stacks", TABLE_STACKS, FIELD_LIVE, { "FUNCTION", "SOURCE", "POOL" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_PLACE, FIELD_LIVE, FIELD_ERROR, FIELD_TREND,
		  FIELD_CHANGE, FIELD_AT_PEAK, FIELD_BLOCKS, FIELD_ALLOCATED, FIELD_TEMPORARY,
		  FIELD_INHERITED },
		&frames_of_stack, SERIES_STACK },
	[VIEW_MAPPINGS] = { "mappings", TABLE_MAPPINGS, FIELD_MAPPED, { "FUNCTION", "SOURCE", "KIND" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_PLACE, FIELD_MAPPED, FIELD_RESIDENT, FIELD_TREND,
		  FIELD_CHANGE, FIELD_RANGES }, &frames_of_stack, SERIES_MAPPING },
	[VIEW_PROCESSES] = { "processes", TABLE_PROCESSES, FIELD_LIVE, { "COMMAND", "STATE" },
		{ FIELD_NAME, FIELD_DETAIL, FIELD_PID, FIELD_LIVE, FIELD_INHERITED, FIELD_PSS,
		  FIELD_GROWTH, FIELD_CHANGE, FIELD_PEAK, FIELD_RSS, FIELD_MAPPED, FIELD_PARENT,
		  FIELD_TREND }, NULL, SERIES_GLOBAL },
};
/* clang-format on */

const char *view_title(const struct view *view, enum field field)
{
	return field_specs[field].title ? field_specs[field].title :
					  view->titles[field - FIELD_NAME];
}

bool view_leads_to_stacks(const struct view *view)
{
	return view->table == TABLE_POOL || view->table == TABLE_GLOBAL_BY_EVENT ||
	       view->table == TABLE_POOL_BY_EVENT;
}

bool view_shows_code(const struct view *view)
{
	return view->table == TABLE_STACKS || view->table == TABLE_MAPPINGS ||
	       view->table == TABLE_STACK_FRAMES;
}

unsigned view_omissions(const struct view *view)
{
	return OMIT_HISTORY | (view_shows_code(view) ? 0 : OMIT_STACKS) |
	       (view == &views[VIEW_ALLOCATOR] || view->table == TABLE_MAPPINGS ? 0 :
										  OMIT_RESIDENT);
}
