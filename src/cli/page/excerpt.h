#pragma once

#include <jansson.h>

#include "report/snapshot.h"

/*
 * The tables that the page shows, each cut to its largest rows, in the shape of Snapshot in
 * web/data.js. It owes nothing to the snapshot afterwards.
 */
json_t *excerpt_of(const struct snapshot *snapshot);
