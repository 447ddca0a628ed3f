/* What changed in one table between two snapshots. A figure is an array with a value for each. */
#pragma once

#include "report/line_ranking.h"

enum { OLD, NEW, SIDES };
enum { CHANGE_KEYS = 3 };

/* A row of either side, or of both. One that is missing counts as zero. */
struct change {
	/* The key: a summary row's text columns and thread id, or a function, file name and line.
	 */
	const char *texts[CHANGE_KEYS];
	int64_t number;

	const struct summary_row *row; /* NULL for a source line */
	const char *file;	       /* the whole path, or NULL */
	int64_t bytes[SIDES], count[SIDES];
	int64_t resident_bytes[SIDES]; /* of mappings */
	/* It takes the sides for independent. Blocks that both have sampled make the truth less. */
	struct error_sum error;
	struct stack_share share; /* of the first row or stack */
};

struct changes {
	struct change *list; /* by falling growth; the caller frees it */
	size_t count;
	bool knows_resident;
	bool by_function; /* the sides ran different builds, in which lines may have moved */
};

/* The table is a summary table, or one of stacks, which are added up by their source line. */
struct changes changes_find(const struct snapshot sides[SIDES], enum table_id table);

static inline int64_t growth(const int64_t figure[SIDES])
{
	return figure[NEW] - figure[OLD];
}
