#include "report/resident_parts.h"

#include <string.h>

int64_t resident_sum_of_parts(const struct snapshot *snapshot)
{
	/* A dump may hold any figure, so this keeps the sum in range. */
	const int64_t most = INT64_C(1) << 55;
	int64_t sum = 0;

	table_each(const struct resident_row, part, snapshot, TABLE_RESIDENT)
		figure_add(&sum, part->bytes < most ? part->bytes : most);
	return sum;
}

bool resident_fold(struct table parts, struct resident_row folded[RESIDENT_PARTS])
{
	static const enum outside_part others[] = { PART_MAPPINGS, PART_THREAD_STACKS, PART_FILES };
	const struct resident_row *rows = parts.rows;

	if (parts.count == RESIDENT_PARTS) {
		memcpy(folded, rows, RESIDENT_PARTS * sizeof(*rows));
		return true;
	}
	if (parts.count != OUTSIDE_PARTS)
		return false;
	folded[RESIDENT_LIVE_BLOCKS] = rows[PART_HEAP_BLOCKS];
	folded[RESIDENT_LIVE_BLOCKS].part = "live_blocks";
	folded[RESIDENT_HEAPLEDGER] = rows[PART_HEAPLEDGER];
	folded[RESIDENT_ALLOCATOR_UNUSED] = rows[PART_HEAP_UNUSED];
	folded[RESIDENT_ALLOCATOR_UNUSED].part = "allocator_unused";
	folded[RESIDENT_OTHER] = rows[PART_OTHER];

	int64_t *other = &folded[RESIDENT_OTHER].bytes;

	/* The rows may come from a dump, and so hold anything. */
	for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
		if (*other != FIGURE_NULL && rows[others[i]].bytes > 0 &&
		    __builtin_add_overflow(*other, rows[others[i]].bytes, other))
			*other = FIGURE_NULL;
	return true;
}
