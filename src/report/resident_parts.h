/* TABLE_RESIDENT has no rows, the four of enum resident_part, or the seven of enum outside_part. */
#pragma once

#include "report/snapshot.h"

static inline bool resident_is_from_outside(const struct snapshot *snapshot)
{
	return snapshot->tables[TABLE_RESIDENT].count == OUTSIDE_PARTS;
}

/* Gives either set as the rows of enum resident_part. Returns false if there are no rows. */
bool resident_fold(const struct snapshot *snapshot, struct resident_row folded[RESIDENT_PARTS]);
