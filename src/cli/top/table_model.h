/* The rows of one view: with their rates, filtered and sorted. */
#pragma once

#include "base/human.h"
#include "cli/top/poller.h"
#include "cli/top/views.h"

struct model_row {
	const char *key; /* the same for as long as the row exists */
	const char *texts[TEXT_FIELDS];
	int64_t figures[FIELD_COUNT]; /* FIGURE_NULL where unknown */
	int64_t peak_error;
	bool is_estimate;	      /* as the heap's figures are in light mode */
	bool peak_is_floor;	      /* of several processes, the true peak may be higher */
	struct phrase relative_error; /* what FIELD_ERROR shows */
};

struct model_request {
	const struct view *view;
	const struct view *outer; /* the view in which a row was opened, or NULL */
	const char *opened_key;	  /* that row */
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
