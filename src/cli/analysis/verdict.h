/*
 * The one judgement of a process or a tree: what grew or is wasted, whose it is, and what to do
 * next. Every view prints this and judges nothing itself. docs/explain.md gives the rules.
 */
#pragma once

#include "cli/analysis/finding.h"
#include "cli/symbols/stack_names.h"

/* It may be zeroed. */
struct verdict_request {
	struct name_request names; /* its target is what the snapshot was read from, or NULL */
	int signal;		   /* that killed the process, where the caller has waited for it */
};

/*
 * The snapshot needs its stacks and history. For a running process, call resident_read first. Set
 * its `target` for commands that can be pasted. This calls stacks_name_lazily, and never waits.
 */
struct verdict *verdict_of_process(struct snapshot *snapshot, struct verdict_request request);

/*
 * It reads the resident parts of the chosen member, if that runs. A tree without members is one
 * process, whose snapshot is the merged one.
 */
struct verdict *verdict_of_tree(struct tree *tree, struct verdict_request request);

/* What `explain --format json` prints. The caller has the reference. */
struct json_t *verdict_json(const struct verdict *verdict);

/* For tree.c, the first steps of verdict_of_process. The second adds only what was rising. */
void verdict_begin(struct verdict *verdict, struct snapshot *snapshot,
		   struct verdict_request request);
void verdict_find_rising(struct verdict *verdict);
