/* The values that the verdict's JSON has in common with other JSON. */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

static inline json_t *json_of_figure(int64_t figure)
{
	return figure == FIGURE_NULL ? json_null() : json_integer(figure);
}

json_t *json_of_frame(const struct frame *frame);
json_t *json_of_warnings(const struct snapshot *snapshot);
