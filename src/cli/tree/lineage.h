/* Works out who started whom, from what the ledgers remember and from /proc. */
#pragma once

#include "cli/tree/census.h"

/* Sets each node's parent and children, oldest first. There are no cycles, whatever ledgers say. */
void lineage_link(struct census *census);

/* The process that runs with this pid, or else the last that is known to have had it; or NULL. */
struct node *lineage_of_pid(const struct census *census, int64_t pid);

/* The process with that pid of its own, by its start time or else by its ledger's; or NULL. */
struct node *lineage_of_start(const struct census *census, int64_t own_pid, int64_t ticks,
			      int64_t start_ns);

/*
 * The root of the running processes of a program or, if none runs, of its newest ledger. NULL if
 * there is none, or if several run that do not belong together.
 */
struct node *lineage_of_program(const struct census *census, const char *program);

/* The node after this one in a walk of root's tree, parents first; or NULL. */
struct node *lineage_next(const struct node *root, const struct node *node);
