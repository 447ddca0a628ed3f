/* Makes the explanation of a snapshot. The target is what that was read from, or NULL. */
#pragma once

#include "cli/explain/explanation.h"
#include "cli/symbols/stack_names.h"

void explanation_begin(struct explanation *explanation, struct snapshot *snapshot,
		       const struct target *target);

/* Adds only what grew or is wasted, the largest first. It reads nothing but the snapshot. */
void explanation_find_causes(struct explanation *explanation);

/* Adds all findings to one that has just begun, and names their stacks. It may take seconds. */
void explanation_complete(struct explanation *explanation, struct target *target,
			  struct name_request names);
