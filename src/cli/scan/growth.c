/* Divides the growth of each stack among the places where its sampled blocks were found. */
#include <stdlib.h>

#include "cli/common/cli.h"
#include "cli/scan/heap.h"
#include "report/stacks.h"

static size_t index_of(const struct snapshot *snapshot, int64_t stack_id)
{
	const struct stack_row *rows = snapshot->tables[TABLE_STACKS].rows;
	const struct call_stack *stack = stack_find(snapshot, stack_id);

	return stack && stack_table(snapshot, stack) == TABLE_STACKS ?
		       (size_t)((const struct stack_row *)stack - rows) :
		       snapshot->tables[TABLE_STACKS].count;
}

struct growth_sum *growth_by_stack(const struct heap *heap)
{
	const struct snapshot *snapshot = heap->snapshot;
	const struct trend_row *trends = snapshot->tables[TABLE_TRENDS].rows;
	struct growth_sum *sums =
		cli_must(calloc(snapshot->tables[TABLE_STACKS].count + 1, sizeof(*sums)));

	for (size_t i = 0; i < heap->sample_count; i++)
		sums[index_of(snapshot, heap->samples[i].stack_id)].sampled_bytes +=
			heap->samples[i].weight_bytes;
	for (size_t i = 0; i < snapshot->tables[TABLE_TRENDS].count; i++) {
		if (trends[i].scope != SERIES_STACK)
			continue;
		struct growth_sum *sum = &sums[index_of(snapshot, trends[i].stack_id)];

		if (trends[i].trend == TREND_GROWING)
			sum->bytes_per_second = (double)trends[i].growth_bytes_per_second;
		if (trends[i].trend == TREND_STEADY)
			sum->steady_bytes = sum->sampled_bytes;
	}
	return sums;
}

void growth_add(struct growth_sum *sum, const struct heap *heap, const struct growth_sum *by_stack,
		int64_t stack_id, double weight_bytes)
{
	const struct growth_sum *whole = &by_stack[index_of(heap->snapshot, stack_id)];

	/* A few blocks that stale pointers hold say nothing of where a stack grows. */
	if (weight_bytes >= whole->sampled_bytes / 10)
		sum->bytes_per_second +=
			whole->bytes_per_second * weight_bytes / whole->sampled_bytes;
	sum->steady_bytes += whole->steady_bytes * weight_bytes / whole->sampled_bytes;
	sum->sampled_bytes += weight_bytes;
}

enum trend_kind growth_trend(struct growth_sum sum, int64_t *bytes_per_second)
{
	*bytes_per_second = (int64_t)sum.bytes_per_second;
	if (*bytes_per_second)
		return TREND_GROWING;
	return sum.steady_bytes > sum.sampled_bytes / 2 ? TREND_STEADY : TREND_UNKNOWN;
}
