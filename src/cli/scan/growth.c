/* The growth of some blocks is their share of the growth of the stacks that allocated them. */
#include <stdlib.h>

#include "cli/common/cli.h"
#include "cli/scan/heap.h"
#include "cli/trend/history.h"

/* A few blocks that stale pointers hold say nothing of where their stack grows. */
enum { LEAST_PART = 10 };

struct stack_growth {
	struct series series;
	struct trend trend;
	double weight_bytes; /* of its samples that share its growth */
	double settled_bytes;
	double asked_bytes; /* of those that growth_of is asked about */
};

/* There is one more entry than there are stacks, for those that are not in the table. */
static struct stack_growth *growth_at(const struct heap *heap, const struct call_stack *stack)
{
	const struct table *rows = &heap->snapshot->tables[TABLE_STACKS];
	bool is_of_heap = stack && stack_table(heap->snapshot, stack) == TABLE_STACKS;

	return &heap->growth[is_of_heap ? (size_t)((const struct stack_row *)stack -
						   (const struct stack_row *)rows->rows) :
					  rows->count];
}

static double growing_seconds(const struct heap *heap, const struct stack_growth *growth)
{
	return growth->trend.kind == TREND_GROWING ?
		       (double)(heap->snapshot->time_ns - growth->trend.since_ns) / 1e9 :
		       0;
}

/*
 * One line may fill both a leak and a full cache or queue, whose blocks are younger, or older than
 * the growth. So only those from the earlier half of that time count, if they can account for it.
 */
static void choose_samples(struct heap *heap)
{
	const double youngest = 0.4, oldest = 0.9;
	struct sampled_block *end = heap->samples + heap->sample_count;

	for (struct sampled_block *sample = heap->samples; sample < end; sample++) {
		struct stack_growth *growth =
			growth_at(heap, stack_find(heap->snapshot, sample->stack_id));
		double seconds = growing_seconds(heap, growth);

		sample->shares_growth = sample->age_seconds > youngest * seconds &&
					sample->age_seconds < oldest * seconds;
		growth->settled_bytes += sample->shares_growth ? sample->weight_bytes : 0;
	}
	for (struct sampled_block *sample = heap->samples; sample < end; sample++) {
		struct stack_growth *growth =
			growth_at(heap, stack_find(heap->snapshot, sample->stack_id));
		double expected_bytes = (oldest - youngest) * growing_seconds(heap, growth) *
					(double)growth->trend.bytes_per_second;

		sample->shares_growth |= growth->settled_bytes <= expected_bytes / 2;
		growth->weight_bytes += sample->shares_growth ? sample->weight_bytes : 0;
	}
}

void growth_prepare(struct heap *heap)
{
	const struct snapshot *snapshot = heap->snapshot;

	heap->growth =
		cli_must(calloc(snapshot->tables[TABLE_STACKS].count + 1, sizeof(*heap->growth)));
	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		if (series.epochs->scope != SERIES_STACK)
			continue;
		struct stack_growth *growth =
			growth_at(heap, stack_find(snapshot, series.epochs->stack_id));

		growth->series = series;
		growth->trend = trend_in(snapshot, series);
	}
	choose_samples(heap);
}

/* Stacks that have too few samples to show their growth alone may show it together. */
enum trend_kind growth_of(const struct heap *heap, const struct stack_share *shares, size_t count,
			  int64_t *bytes_per_second)
{
	struct series_list parts = { cli_must(calloc(count + 1, sizeof(struct series))), 0 };
	double rate = 0, all_bytes = 0, asked_bytes = 0, weight_bytes = 0;
	struct error_sum error = { 0 };

	for (size_t i = 0; i < count; i++) {
		growth_at(heap, shares[i].stack)->asked_bytes += (double)shares[i].value;
		all_bytes += (double)shares[i].value;
	}
	for (size_t i = 0; i < count; i++) {
		struct stack_growth *growth = growth_at(heap, shares[i].stack);

		if (growth->series.count &&
		    growth->asked_bytes > growth->weight_bytes / LEAST_PART) {
			struct stack_share live =
				stack_share_of(heap->snapshot, shares[i].stack, LIVE_BYTES);

			parts.list[parts.count++] = growth->series;
			error_sum_add(&error, live.error, live.samples);
			asked_bytes += growth->asked_bytes;
			weight_bytes += growth->weight_bytes;
			rate += (double)growth->trend.bytes_per_second * growth->asked_bytes /
				growth->weight_bytes;
		}
		growth->asked_bytes = 0;
	}
	struct trend trend = { .kind = rate > 0 ? TREND_GROWING : TREND_UNKNOWN };

	if (trend.kind == TREND_UNKNOWN && asked_bytes > all_bytes / 2) {
		trend = trend_of_stacks(heap->snapshot, series_sum(heap->snapshot, parts),
					(int64_t)weight_bytes, error_sum_total(error));
		rate = (double)trend.bytes_per_second * asked_bytes / weight_bytes;
	}
	/* A level that was reached lately may be growth that is not yet clear. */
	if (trend.kind == TREND_STEADY &&
	    trend.since_ns - heap->snapshot->start_ns > heap->snapshot->time_ns - trend.since_ns)
		trend.kind = TREND_UNKNOWN;
	free(parts.list);
	*bytes_per_second = (int64_t)rate + (trend.kind == TREND_GROWING && rate < 1);
	return trend.kind;
}
