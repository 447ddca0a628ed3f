/* Snapshots as an SQLite database in memory, under the names that MySQL gives its own tables. */
#pragma once

#include <sqlite3.h>

#include "report/snapshot.h"

struct sql_source {
	const char *target; /* as the user named it */
	int64_t pid;
	struct snapshot snapshot;
};

/* What a query reads. The rest takes time, and is left out. */
struct sql_needs {
	bool tables[TABLE_COUNT];
	bool merged;	 /* a table of the schema "tree" */
	bool rss;	 /* a column with RSS */
	bool everything; /* it may read more than was seen, as VACUUM does */
	bool creates;	 /* the statement that was last prepared makes a table or a view */
};

struct sql_contents {
	const struct sql_needs *needs; /* the other tables stay empty; NULL for the outline */
	const struct sql_source *sources;
	size_t count;
	const struct snapshot *tree; /* the merged figures, for the schema "tree"; or NULL */
	bool labelled;		     /* every table starts with the columns pid and snapshot_id */
};

/* It holds copies of the contents. Ends the command if SQLite runs out of memory. */
sqlite3 *sql_database_build(const struct sql_contents *contents);

/* A database with every name but no row. A statement that is prepared there adds to `needs`. */
sqlite3 *sql_database_outline(struct sql_needs *needs);
