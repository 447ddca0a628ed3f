/* What top can show, and the rows of one view: with their rates, filtered and sorted. */
#pragma once

#include "cli/top/poller.h"

enum field {
	FIELD_NONE,
	FIELD_NAME,
	FIELD_DETAIL,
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
	FIELD_COUNT
};

enum unit { UNIT_TEXT, UNIT_ID, UNIT_COUNT, UNIT_BYTES, UNIT_SIGNED_BYTES };

struct field_spec {
	const char *title; /* NULL where the view gives it */
	enum unit unit;
};

extern const struct field_spec field_specs[FIELD_COUNT];

struct view {
	const char *name;
	enum table_id table;
	enum field usual_order;
	const char *titles[2];		/* of the name and the detail */
	enum field fields[FIELD_COUNT]; /* a narrow terminal loses the last ones */
	const struct view *inner;	/* what one of its rows opens into, or NULL */
};

enum { VIEW_POOLS, VIEW_THREADS, VIEW_EVENTS, VIEW_HANDOFFS, VIEW_ALLOCATOR, VIEW_ACCOUNTS, VIEWS };

/* The allocator's has no fields: it is text. */
extern const struct view views[VIEWS];

const char *view_title(const struct view *view, enum field field);

struct model_row {
	const char *key; /* the same for as long as the row exists */
	const char *texts[2];
	int64_t figures[FIELD_COUNT]; /* FIGURE_NULL where unknown */
	int64_t peak_error;
};

struct model_request {
	const struct view *view;
	const char *opened_key; /* the view's row whose inner view is wanted, or NULL */
	const char *filter;
	enum field order;
	bool reversed;
};

/* Its texts belong to the poller's latest reading. */
struct table_model {
	const struct view *view;
	struct model_row *rows;
	size_t count;
	struct model_row total; /* of the whole process */
	struct arena arena;
};

/* Replaces what the model held. A zeroed model holds nothing. */
void table_model_fill(struct table_model *model, const struct poller *poller,
		      const struct model_request *request);

void table_model_release(struct table_model *model);
