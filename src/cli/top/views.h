/* The views of top and their columns. */
#pragma once

#include "report/snapshot.h"

enum field {
	FIELD_NONE,
	FIELD_NAME,
	FIELD_DETAIL,
	FIELD_PLACE,
	FIELD_TID,
	FIELD_THREADS,
	FIELD_LIVE,
	FIELD_BLOCKS,
	FIELD_PEAK,
	FIELD_GROWTH,
	FIELD_CHANGE,
	FIELD_ALLOCS,
	FIELD_ALLOCATED,
	FIELD_ORPHANS,
	FIELD_HANDED,
	FIELD_FREES,
	FIELD_FREED,
	FIELD_TREND,
	FIELD_ERROR,
	FIELD_AT_PEAK,
	FIELD_DEPTH,
	FIELD_INHERITED,
	FIELD_MAPPED,
	FIELD_RESIDENT,
	FIELD_RANGES,
	FIELD_PID,
	FIELD_PARENT,
	FIELD_RSS,
	FIELD_PSS,
	FIELD_TEMPORARY,
	FIELD_COUNT
};

/* The first so many fields, from FIELD_NAME on, are text. */
enum { TEXT_FIELDS = 3, MOST_FIELDS = 16 };

enum unit { UNIT_TEXT, UNIT_ID, UNIT_COUNT, UNIT_BYTES, UNIT_SIGNED_BYTES };

struct field_spec {
	const char *title; /* NULL where the view gives it */
	enum unit unit;
	int columns; /* of a figure; 0 for the usual width */
};

extern const struct field_spec field_specs[FIELD_COUNT];

struct view {
	const char *name;
	enum table_id table;
	enum field usual_order;
	const char *titles[TEXT_FIELDS];
	enum field fields[MOST_FIELDS]; /* a narrow terminal loses the last ones */
	const struct view *inner;	/* what one of its rows opens into, or NULL */
	enum series_scope trend_scope;	/* of its rows in TABLE_TRENDS, or SERIES_SCOPES */
};

enum {
	VIEW_POOLS,
	VIEW_THREADS,
	VIEW_EVENTS,
	VIEW_HANDOFFS,
	VIEW_ALLOCATOR,
	VIEW_ACCOUNTS,
	VIEW_STACKS,
	VIEW_MAPPINGS,
	VIEW_PROCESSES, /* only of a tree */
	VIEWS
};

/* The allocator's has no fields: it is text. */
extern const struct view views[VIEWS];

const char *view_title(const struct view *view, enum field field);

/* Whether its rows can open into their stacks, which belong to a pool and an event. */
bool view_leads_to_stacks(const struct view *view);

/* Whether its rows are stacks, mappings or frames. */
bool view_shows_code(const struct view *view);

/* The parts of a snapshot that the view does not need, as snapshot_omission bits and OMIT_RESIDENT.
 */
unsigned view_omissions(const struct view *view);
