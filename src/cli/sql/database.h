/* Snapshots as an SQLite database in memory, under the names that MySQL gives its own tables. */
#pragma once

#include <sqlite3.h>

#include "report/snapshot.h"

struct sql_source {
	const char *target; /* as the user named it */
	int64_t pid;
	struct snapshot snapshot;
};

/*
 * With `labelled`, every table starts with the columns pid and snapshot_id. The database holds
 * copies, so the sources may be released. Ends the command if SQLite runs out of memory. A portable
 * database has no collation of ours, without which no other program could query a copy of it.
 */
sqlite3 *sql_database_build(const struct sql_source *sources, size_t count, bool labelled,
			    bool is_portable);
