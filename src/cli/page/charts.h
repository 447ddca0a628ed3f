/* The page's charts: the history of a process, or the sum of the histories of a tree. */
#pragma once

#include <jansson.h>

#include "cli/analysis/verdict.h"

/* Sets the members time_ms, resting_point, charts and resident that web/data.js describes. */
void charts_add(json_t *page, struct tree *tree, const struct verdict *verdict);
