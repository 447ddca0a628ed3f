#include "report/resident_parts.h"

#include <string.h>

int64_t resident_sum_of_parts(const struct snapshot *snapshot)
{
	const struct table *table = &snapshot->tables[TABLE_RESIDENT];
	int64_t sum = 0;

	for (size_t i = 0; i < table->count && i < OUTSIDE_PARTS; i++)
		sum += resident_bounded(((const struct resident_row *)table->rows)[i].bytes);
	return sum;
}

bool resident_fold(const struct snapshot *snapshot, struct resident_row folded[RESIDENT_PARTS])
{
	static const enum outside_part others[] = { PART_MAPPINGS, PART_THREAD_STACKS, PART_FILES };
	const struct resident_row *rows = snapshot->tables[TABLE_RESIDENT].rows;

	if (snapshot->tables[TABLE_RESIDENT].count == RESIDENT_PARTS) {
		memcpy(folded, rows, RESIDENT_PARTS * sizeof(*rows));
		return true;
	}
	if (!resident_is_from_outside(snapshot))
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
