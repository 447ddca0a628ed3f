#include "cli/trend/history.h"

#include <math.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "report/stacks.h"
#include "report/tables.h"

/* RSS moves by this much with the pages of code, of stacks and of the ledger itself. */
enum { RESIDENT_ERROR_BYTES = 256 << 10 };

enum { SHORTEST_PERIOD_BYTES = 4096 };

/* Returns 0 if the process did not free a quarter of a series in the last moments of its life. */
static int64_t teardown_start_ns(struct series series)
{
	if (!series.count)
		return 0;
	const struct history_row *last = &series.epochs[series.count - 1], *top = last;
	double life_ns = (double)last->end_ns - (double)series.epochs->start_ns;
	double longest_ns = fmax(life_ns / 8, fmin(NS_PER_SECOND, life_ns / 3));

	for (const struct history_row *epoch = last;
	     epoch > series.epochs && (double)last->end_ns - (double)epoch->end_ns < longest_ns;
	     epoch--)
		if (epoch->low_bytes > top->low_bytes)
			top = epoch;
	return (double)last->low_bytes < 0.75 * (double)top->low_bytes ? top->end_ns : 0;
}

int64_t history_judged_ns(const struct snapshot *snapshot)
{
	struct series global = series_find(snapshot, SERIES_GLOBAL);
	int64_t start_ns = snapshot->reason == REASON_EXIT ? teardown_start_ns(global) : 0;

	return start_ns || !global.count ? start_ns : global.epochs[global.count - 1].end_ns;
}

static struct series judged_part(const struct snapshot *snapshot, struct series series)
{
	int64_t judged_ns = snapshot->reason == REASON_EXIT ? history_judged_ns(snapshot) : 0;

	return judged_ns ? series_until(series, judged_ns) : series;
}

struct trend trend_of_stacks(const struct snapshot *snapshot, struct series series, int64_t bytes,
			     int64_t error_bytes)
{
	struct series part = judged_part(snapshot, series);

	/* The error of a stack that has been emptied is about the period of its samples. */
	if (error_bytes > 0 && part.count < series.count && series_last_low(part) > bytes) {
		double period = fmax((double)error_bytes, SHORTEST_PERIOD_BYTES);

		bytes = series_last_low(part);
		error_bytes = MAX(error_bytes, (int64_t)sqrt(fmin((double)bytes, 0x1p60) * period));
	}
	struct trend trend = trend_of(part, error_bytes);

	/* With so few samples, not even growth from nothing would have shown. */
	if (trend.kind == TREND_STEADY && 2.5 * (double)error_bytes > (double)bytes)
		return (struct trend){ .kind = TREND_UNKNOWN };
	return trend;
}

struct error_sum error_of_objects(const struct snapshot *snapshot)
{
	struct error_sum error = { 0 };

	table_each(const struct stack_row, object, snapshot, TABLE_OBJECTS)
		error_sum_add(&error, object->current_bytes_error, object->samples);
	return error;
}

struct trend trend_in(const struct snapshot *snapshot, struct series series)
{
	enum series_scope scope = series.count ? series.epochs->scope : SERIES_GLOBAL;
	int64_t error_bytes = TREND_COUNTED_ERROR_BYTES;

	if (scope == SERIES_STACK || scope == SERIES_OBJECT) {
		const struct call_stack *stack = stack_find(snapshot, series.epochs->stack_id);
		const struct stack_row *row = (const void *)stack;

		if (stack && stack_table(snapshot, stack) != TABLE_MAPPINGS)
			return trend_of_stacks(snapshot, series, row->current_bytes,
					       row->current_bytes_error);
	} else if (scope == SERIES_OBJECTS) {
		error_bytes = MAX(error_bytes, error_sum_total(error_of_objects(snapshot)));
	} else if (scope == SERIES_RESIDENT) {
		error_bytes = RESIDENT_ERROR_BYTES;
	} else if (scope <= SERIES_EVENT && snapshot_is_light(snapshot)) {
		error_bytes = MAX(error_bytes, snapshot_global(snapshot)->current_bytes_error);
	}
	return trend_of(judged_part(snapshot, series), error_bytes);
}

void trends_fill(struct snapshot *snapshot)
{
	size_t count = 0;

	for (struct series series = { 0 }; series_next(snapshot, &series);)
		count++;
	struct trend_row *rows = cli_must(table_make(snapshot, TABLE_TRENDS, count));

	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		struct trend trend = trend_in(snapshot, series);

		*rows++ = (struct trend_row){
			.scope = series.epochs->scope,
			.name = series.epochs->name,
			.stack_id = series.epochs->stack_id,
			.trend = trend.kind,
			.growth_bytes_per_second =
				trend.kind == TREND_UNKNOWN ? FIGURE_NULL : trend.bytes_per_second,
			.since_ns = trend.since_ns,
		};
	}
}
