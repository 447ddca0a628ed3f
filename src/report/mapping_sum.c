#include "report/mapping_sum.h"

#include <string.h>

static int64_t add_bytes(int64_t sum, int64_t bytes)
{
	return bytes <= 0 || __builtin_add_overflow(sum, bytes, &bytes) ? sum : bytes;
}

static void add_series(struct history_row *sums, size_t count, struct series one)
{
	for (size_t i = 0, at = 0; i < count; i++) {
		while (at + 1 < one.count && one.epochs[at].end_ns <= sums[i].start_ns)
			at++;
		if (one.epochs[at].start_ns >= sums[i].end_ns)
			continue;
		sums[i].low_bytes = add_bytes(sums[i].low_bytes, one.epochs[at].low_bytes);
		sums[i].high_bytes = add_bytes(sums[i].high_bytes, one.epochs[at].high_bytes);
	}
}

struct series mapping_sum(const struct snapshot *snapshot, struct arena *arena)
{
	struct series global = { 0 };

	if (!series_next(snapshot, &global) || global.epochs->scope != SERIES_GLOBAL)
		return (struct series){ 0 };
	struct history_row *sums = arena_array(arena, global.count, sizeof(*sums));

	if (!sums)
		return (struct series){ 0 };
	for (size_t i = 0; i < global.count; i++) {
		sums[i] = global.epochs[i];
		sums[i].scope = SERIES_MAPPED;
		sums[i].low_bytes = sums[i].high_bytes = 0;
	}
	for (struct series one = global; series_next(snapshot, &one);)
		if (one.epochs->scope == SERIES_MAPPING)
			add_series(sums, global.count, one);
	return (struct series){ sums, global.count };
}
