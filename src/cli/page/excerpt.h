/* The largest rows of the tables that the page shows. web/data.js has their shapes. */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

/* A Snapshot. Besides the snapshot's tables it has "lines", with the stacks added up by line. */
json_t *excerpt_of(struct snapshot *snapshot);

/* A Table. */
json_t *excerpt_of_table(const struct snapshot *snapshot, enum table_id table);
