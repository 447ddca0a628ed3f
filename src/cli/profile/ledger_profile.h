/*
 * The stacks of a snapshot in the formats of other tools. These find the names themselves, as
 * symbols/stack_names.h does, and print nothing but the profile. A stack ends at the user's first
 * frame. Only one thread at a time may call them.
 */
#pragma once

#include <stdio.h>

#include "cli/profile/figure.h"
#include "report/snapshot.h"

struct target;

struct ledger_profile_request {
	const struct target *target; /* what the snapshot was read from, or NULL */
	enum heap_figure figure;     /* a pprof file has them all, and shows this one first */
	const char *pool;	     /* NULL for all */
	bool by_line;		     /* folded frames read "function file:line" */
};

/* A gzipped profile.proto. */
void ledger_profile_write_pprof(struct snapshot *snapshot,
				const struct ledger_profile_request *request, FILE *out);

/* Lines of "root;...;leaf FIGURE", as folded.h describes them. */
void ledger_profile_write_folded(struct snapshot *snapshot,
				 const struct ledger_profile_request *request, FILE *out);
