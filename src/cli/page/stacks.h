/* The ledger's call stacks, with names, in the shapes that web/data.js describes. */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

/* The Stack of a series of the history, or NULL if it has no frames or is of another scope. */
json_t *stack_of_series(const struct snapshot *snapshot, const struct history_row *epoch);

/* The flame graphs of the mappings, or JSON's null if the snapshot has none. */
json_t *mappings_to_json(const struct snapshot *snapshot);

/* Stacks, or JSON's null if the snapshot has none. Only the stacks that fit are named. */
json_t *stacks_to_json(const struct snapshot *snapshot);
