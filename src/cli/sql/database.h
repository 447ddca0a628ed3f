/* Snapshots as an SQLite database in memory, under the names that MySQL gives its own tables. */
#pragma once

#include <sqlite3.h>

#include "report/snapshot.h"

struct sql_source {
	const char *target; /* as the user named it */
	int64_t pid;
	struct snapshot snapshot;
};

struct sql_contents {
	const struct sql_source *sources;
	size_t count;
	const struct snapshot *tree; /* the merged figures, for the schema "tree"; or NULL */
	bool labelled;		     /* every table starts with the columns pid and snapshot_id */
};

/* It holds copies, so the contents may be released. Ends the command if SQLite runs out of memory.
 */
sqlite3 *sql_database_build(const struct sql_contents *contents);
