/* Reads from the targets as much as a query needs. */
#pragma once

#include "cli/sql/database.h"
#include "cli/symbols/stack_names.h"
#include "cli/tree/members.h"

struct sql_sources {
	struct sql_needs needs;
	struct sql_source *items;
	size_t count;
	bool all_snapshots;	   /* and not only the last of each process in a dump */
	bool may_ask;		   /* a running process may be asked for its allocator's figures */
	bool insists;		   /* even if that may stall it */
	struct name_request names; /* how to look for them, and how to spell them */
	struct tree tree;	   /* if one was read, the items are its members */
};

/* Returns false after telling the user why. The caller releases the sources either way. */
bool sql_sources_read(struct sql_sources *sources, char *const *names, int count);

/* The same for a process with all its descendants. */
bool sql_sources_read_tree(struct sql_sources *sources, const char *name);

void sql_sources_release(struct sql_sources *sources);
