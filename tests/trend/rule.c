/* The rule for trends, on series that no program made. */
#include <string.h>

#include "base/os.h"
#include "cli/trend/history.h"
#include "common/testing.h"
#include "trend/synthetic.h"

enum { RUNS = 200, MIB = 1 << 20 };

static void each_family_is_rarely_misjudged(void **state)
{
	for (const struct family *family = families; family->name; family++) {
		struct errors errors = synthetic_errors(family, RUNS);
		/* These two at times rise just as a leak does, and no rule can tell. */
		bool is_hard =
			strstr(family->name, "random walk") || strstr(family->name, "cache of");
		long most = is_hard ? RUNS / 20 : RUNS / 50 - 1;

		if (errors.verdicts > most || errors.rates > RUNS / 20)
			fail_msg("%s: %ld wrong verdicts and %ld wrong rates", family->name,
				 errors.verdicts, errors.rates);
	}
}

/* Point samples, 100 ms apart, that rise by a MiB each. */
static struct series ramp(struct history_row *rows, size_t count, enum series_scope scope,
			  int64_t id)
{
	for (size_t i = 0; i < count; i++)
		rows[i] = (struct history_row){ .scope = scope,
						.stack_id = id,
						.low_bytes = (int64_t)i * MIB,
						.high_bytes = (int64_t)i * MIB,
						.start_ns = (int64_t)(i + 10) * NS_PER_SECOND / 10,
						.end_ns = (int64_t)(i + 11) * NS_PER_SECOND / 10 };
	return (struct series){ rows, count };
}

static void under_two_seconds_is_too_little_to_tell(void **state)
{
	struct history_row rows[20];

	assert_int_equal(trend_of((struct series){ 0 }, 0).kind, TREND_UNKNOWN);
	assert_int_equal(trend_of(ramp(rows, 19, SERIES_GLOBAL, 0), 0).kind, TREND_UNKNOWN);
	assert_int_equal(trend_of(ramp(rows, 20, SERIES_GLOBAL, 0), 0).kind, TREND_GROWING);
}

static void each_series_gets_a_row_and_a_stack_is_judged_by_its_own_error(void **state)
{
	struct history_row rows[3][50];
	struct stack_row stacks[] = {
		{ .stack.id = 4, .current_bytes = 49 * MIB, .current_bytes_error = MIB },
		{ .stack.id = 9, .current_bytes = 49 * MIB, .current_bytes_error = 40 * MIB },
	};
	struct snapshot snapshot = {
		.tables = { [TABLE_HISTORY] = { rows, 150 }, [TABLE_STACKS] = { stacks, 2 } }
	};

	ramp(rows[0], 50, SERIES_GLOBAL, FIGURE_NULL);
	ramp(rows[1], 50, SERIES_STACK, 4);
	ramp(rows[2], 50, SERIES_STACK, 9);
	trends_fill(&snapshot);
	const struct trend_row *trends = snapshot.tables[TABLE_TRENDS].rows;

	assert_int_equal(snapshot.tables[TABLE_TRENDS].count, 3);
	assert_int_equal(trends[0].trend, TREND_GROWING);
	assert_in_range(trends[0].growth_bytes_per_second, 9.9 * MIB, 10.1 * MIB);
	assert_int_equal(trends[0].since_ns, NS_PER_SECOND);
	assert_int_equal(trends[1].trend, TREND_GROWING);
	assert_int_equal(trends[2].trend, TREND_UNKNOWN);
	assert_int_equal(trends[2].growth_bytes_per_second, FIGURE_NULL);
	assert_int_equal(trends[2].since_ns, 0);
	snapshot_release(&snapshot);
}

static void damaged_series_gives_no_negative_growth(void **state)
{
	static const int64_t extremes[] = { INT64_MIN, -1, 0, INT64_MAX };
	struct history_row rows[60];
	uint64_t random = 1;

	for (int run = 0; run < 2000; run++) {
		struct series series = ramp(rows, 1 + random_below(&random, 60), SERIES_GLOBAL, 0);

		for (int i = 0; i < 3; i++) {
			struct history_row *row = &rows[random_below(&random, series.count)];
			int64_t *fields[] = { &row->low_bytes, &row->high_bytes, &row->start_ns,
					      &row->end_ns };

			*fields[random_below(&random, 4)] = extremes[random_below(&random, 4)];
		}
		struct trend trend = trend_of(series, extremes[run % 4]);

		assert_true(trend.bytes_per_second >= 0 && trend.grown_bytes >= 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_family_is_rarely_misjudged),
		cmocka_unit_test(under_two_seconds_is_too_little_to_tell),
		cmocka_unit_test(each_series_gets_a_row_and_a_stack_is_judged_by_its_own_error),
		cmocka_unit_test(damaged_series_gives_no_negative_growth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
