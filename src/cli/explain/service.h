/* `explain --tree`: which processes of a service grow, and which one to explain. */
#pragma once

#include "cli/explain/explanation.h"
#include "cli/symbols/stack_names.h"
#include "cli/tree/tree.h"

struct service {
	const struct tree *tree;
	const char *kind; /* docs/explain.md lists them */
	struct writer text;
	const struct tree_member *chosen;
	int64_t *growing_pids;
	size_t growing_count;
};

/* The tree must have members. The result lives in the arena of its merged snapshot. */
struct service service_judge(struct tree *tree, struct name_request names);
