/* The series of a snapshot's history. */
#pragma once

#include "report/snapshot.h"

/* The epochs of one series, in the order of time. */
struct series {
	const struct history_row *epochs;
	size_t count;
};

struct series_list {
	struct series *list;
	size_t count;
};

/* Steps through the series of TABLE_HISTORY, from a zeroed one. Returns false after the last. */
bool series_next(const struct snapshot *snapshot, struct series *series);

/* The scope of the series of the stacks in this table. */
static inline enum series_scope series_scope_of(enum table_id table)
{
	return table == TABLE_MAPPINGS ? SERIES_MAPPING :
	       table == TABLE_OBJECTS  ? SERIES_OBJECT :
					 SERIES_STACK;
}

/* The first of a scope. It is empty if there is none. */
struct series series_find(const struct snapshot *snapshot, enum series_scope scope);

/* The sum of several, in the epochs of the snapshot's global series. It lives in its arena. */
struct series series_sum(struct snapshot *snapshot, struct series_list parts);

/* The sum of all that have the scope, or the other scope. */
struct series series_sum_of_scopes(struct snapshot *snapshot, enum series_scope scope,
				   enum series_scope other);

/* The sum of the mappings. A file from before that scope has only the series of their stacks. */
struct series series_mapped(struct snapshot *snapshot);

/* Without the epochs that begin at that time or later. */
struct series series_until(struct series series, int64_t time_ns);

/* Each of these gives 0 for an empty series. */
int64_t series_last_low(struct series series);
int64_t series_lowest_since(struct series series, int64_t time_ns);
int64_t series_highest_between(struct series series, int64_t from_ns, int64_t to_ns);

/* By how much the floor is higher at the end than it was at its lowest since that time. */
static inline int64_t series_rise_since(struct series series, int64_t time_ns)
{
	return series_last_low(series) - series_lowest_since(series, time_ns);
}
