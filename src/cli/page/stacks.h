/* The ledger's call stacks, with names, in the shapes that web/data.js describes. */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

struct namer;

/* A Stack. The row must have addresses. */
json_t *stack_to_json(const struct snapshot *snapshot, struct namer *namer,
		      const struct stack_row *row);

/* Stacks, or JSON's null if the snapshot has none. Only the stacks that fit are named. */
json_t *stacks_to_json(const struct snapshot *snapshot, struct namer *namer);
