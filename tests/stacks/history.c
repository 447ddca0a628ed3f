/* The history and its reader, by a simulated clock, against a model that keeps every level. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

#define MS (NS_PER_SECOND / 1000)
#define HOUR (3600 * NS_PER_SECOND)
#define DAY (24 * HOUR)

enum { MAX_HOLDERS = 300, BLOCKS_OF_HOLDER = 16 };

struct levels {
	struct level {
		int64_t time_ns, bytes;
	} * steps;
	size_t count;
};

/* Each holder is a pool with a thread, and a stack. */
static struct model {
	struct holder {
		struct bare_thread thread;
		struct levels levels;
		int64_t sizes[BLOCKS_OF_HOLDER];
		owner_id_t owners[BLOCKS_OF_HOLDER];
	} holders[MAX_HOLDERS];
	uint32_t holder_count;
	struct levels all;
	int64_t start_ns, history_bytes;
	uint64_t seed;
} model;

static struct snapshot snapshot;

static int64_t level_of(const struct levels *levels)
{
	return levels->count ? levels->steps[levels->count - 1].bytes : 0;
}

static void note(struct levels *levels, int64_t change_bytes)
{
	int64_t bytes = level_of(levels) + change_bytes;

	if (levels->count % 1024 == 0)
		levels->steps =
			reallocarray(levels->steps, levels->count + 1024, sizeof(struct level));
	levels->steps[levels->count++] = (struct level){ recorder.now_ns, bytes };
}

static void start(uint32_t holder_count, int64_t precision_bytes)
{
	for (uint32_t i = 0; i < model.holder_count; i++)
		free(model.holders[i].levels.steps);
	free(model.all.steps);
	recorder_start(precision_bytes, 0);
	model = (struct model){ .holder_count = holder_count,
				.start_ns = recorder.now_ns,
				.seed = model.seed + 1 };
	note(&model.all, 0);
	for (uint32_t i = 0; i < holder_count; i++) {
		char name[16];

		snprintf(name, sizeof(name), "%u", i);
		model.holders[i].thread = bare_start(name);
		note(&model.holders[i].levels, 0);
	}
}

static int64_t used_bytes(void)
{
	return (int64_t)recorder.ledger->view.header->used * LEDGER_UNIT_BYTES;
}

/* After some time, frees the block in this place, or puts one of this size there. */
static void toggle(int64_t after_ns, uint32_t number, uint32_t place, int64_t size)
{
	struct holder *holder = &model.holders[number];
	struct stack_handle stack = recorder_stack(number);
	int64_t change = holder->sizes[place] ? -holder->sizes[place] : size;

	model.history_bytes -= used_bytes();
	recorder_enter_after(after_ns);
	recorder_change(stack, change);
	model.history_bytes += used_bytes();
	if (change > 0)
		holder->owners[place] = bare_alloc(&holder->thread, recorder.event, change);
	else
		bare_free(&holder->thread, holder->owners[place], -change);
	holder->sizes[place] += change;
	note(&holder->levels, change);
	note(&model.all, change);
}

/* Holders differ in size: the smallest stay near the level at which a series begins. */
static void work(int64_t duration_ns, int64_t mean_step_ns)
{
	for (int64_t end_ns = recorder.now_ns + duration_ns; recorder.now_ns < end_ns;) {
		uint32_t number = random_below(&model.seed, model.holder_count);

		toggle(1 + mean_step_ns / 500 * random_below(&model.seed, 1000), number,
		       random_below(&model.seed, BLOCKS_OF_HOLDER - 1),
		       1 + random_below(&model.seed, 3000U << number % 8));
	}
}

static const struct history_row *history_row(size_t index)
{
	return table_row(&snapshot, TABLE_HISTORY, index);
}

static const struct levels *levels_of(const struct history_row *row)
{
	if (row->scope == SERIES_POOL)
		return &model.holders[strtol(row->name, NULL, 10)].levels;
	for (size_t i = 0; i < snapshot.tables[TABLE_STACKS].count; i++) {
		const struct call_stack *stack = table_row(&snapshot, TABLE_STACKS, i);

		if (stack->id == row->stack_id)
			return &model.holders[recorder_number_of(stack)].levels;
	}
	assert_true(row->stack_id == FIGURE_NULL);
	return &model.all;
}

/* Of the levels that held at some time after `start_ns` and before `end_ns`. */
static struct level_range extremes(const struct levels *levels, int64_t start_ns, int64_t end_ns)
{
	struct level_range range = { INT64_MAX, 0 };
	size_t at = 0;

	for (size_t step = (size_t)1 << 30; step; step /= 2)
		if (at + step < levels->count && levels->steps[at + step].time_ns <= start_ns)
			at += step;
	for (; at < levels->count && levels->steps[at].time_ns < end_ns; at++) {
		int64_t bytes = levels->steps[at].bytes;

		range.low_bytes = bytes < range.low_bytes ? bytes : range.low_bytes;
		range.high_bytes = bytes > range.high_bytes ? bytes : range.high_bytes;
	}
	return range;
}

static void check_row(const struct history_row *row, const struct levels *levels)
{
	int64_t offset_ns = recorder.ledger->view.header->clock_offset_ns;
	int64_t start_ns = row->start_ns - offset_ns, end_ns = row->end_ns - offset_ns;
	struct level_range truth = extremes(levels, start_ns, end_ns);

	if (row->low_bytes > truth.low_bytes || row->high_bytes < truth.high_bytes)
		fail_msg("%s %s %ld at %s: %ld to %ld, but truly %ld to %ld",
			 scope_words[row->scope], row->name ? row->name : "", row->stack_id,
			 human_time(row->start_ns).text, row->low_bytes, row->high_bytes,
			 truth.low_bytes, truth.high_bytes);
	if (row->scope != SERIES_GLOBAL)
		return;
	/* The bounds are also no wider than the windows make them. */
	int64_t slack_bytes = 3 * recorder.ledger->precision[BYTES] * model.holder_count;

	truth = extremes(levels, start_ns - 1, end_ns + 1);
	assert_true(row->low_bytes >= truth.low_bytes - slack_bytes);
	assert_true(row->high_bytes <= truth.high_bytes + slack_bytes);
}

/* Returns the number of series. */
static size_t check_history(void)
{
	size_t series_count = 0;

	bare_snapshot(&snapshot);
	assert_int_equal(snapshot.warning_count, 0);
	assert_int_equal(history_row(0)->scope, SERIES_GLOBAL);
	assert_int_equal(history_row(0)->start_ns,
			 model.start_ns + recorder.ledger->view.header->clock_offset_ns);
	int64_t end_ns = history_row(recorder_series_length(&snapshot, 0) - 1)->end_ns;

	for (size_t first = 0, length; first < snapshot.tables[TABLE_HISTORY].count;
	     first += length, series_count++) {
		const struct levels *levels = levels_of(history_row(first));

		length = recorder_series_length(&snapshot, first);
		for (size_t i = first; i < first + length; i++)
			check_row(history_row(i), levels);
		assert_int_equal(history_row(first + length - 1)->end_ns, end_ns);
	}
	return series_count;
}

static const struct history_row *global_row_from_end(size_t back)
{
	return history_row(recorder_series_length(&snapshot, 0) - 1 - back);
}

static void assert_ends_now(void)
{
	assert_in_range(global_row_from_end(0)->end_ns - recorder.now_ns - recorder.wall_offset_ns,
			0, MS);
}

static const struct history_row *global_row_at(int64_t time_ns)
{
	size_t at = 0;

	while (history_row(at)->end_ns <= time_ns + recorder.wall_offset_ns)
		at++;
	return history_row(at);
}

static int64_t width_at(int64_t time_ns)
{
	return global_row_at(time_ns)->end_ns - global_row_at(time_ns)->start_ns;
}

static void bounds_hold_the_true_extremes_at_any_moment(void **state)
{
	for (int round = 0; round < 20; round++) {
		start(1 + round % 10, round % 2 ? 64 << 10 : 0);
		for (int look = 0; look < 40; look++) {
			int64_t step_ns = MS << random_below(&model.seed, 10);

			work(step_ns * random_below(&model.seed, 100), step_ns);
			recorder.now_ns += MS * random_below(&model.seed, 2U << look % 12);
			check_history();
			assert_ends_now();
		}
	}
}

static void sixty_days_are_finest_at_the_end(void **state)
{
	start(8, 0);
	work(60 * DAY, 60 * NS_PER_SECOND);
	work(600 * NS_PER_SECOND, 20 * MS);
	assert_true(check_history() >= 2 * 8);
	assert_ends_now();
	for (int64_t age_ns = 0; age_ns < 60 * DAY; age_ns += age_ns / 4 + EPOCH_NS) {
		assert_true(width_at(recorder.now_ns - 1 - age_ns) <= age_ns / 2 + 2 * EPOCH_NS);
		assert_true(width_at(model.start_ns + age_ns) <= 2 * DAY);
	}
}

static void a_short_spike_is_still_there_after_sixty_days(void **state)
{
	start(2, 0);
	work(HOUR, NS_PER_SECOND);
	toggle(1, 1, BLOCKS_OF_HOLDER - 1, 1 << 30);
	toggle(1, 1, BLOCKS_OF_HOLDER - 1, 0);
	work(60 * DAY, HOUR / 10);
	check_history();
	assert_true(global_row_at(model.start_ns + HOUR)->high_bytes >= 1 << 30);
}

static void a_step_of_the_wall_clock_moves_the_whole_history(void **state)
{
	static const int64_t steps_ns[] = { -HOUR, 400 * DAY, -3000 * DAY, NS_PER_SECOND };

	start(4, 0);
	for (size_t i = 0; i < ARRAY_LENGTH(steps_ns); i++) {
		work(30 * NS_PER_SECOND, 10 * MS);
		recorder.wall_offset_ns += steps_ns[i];
		check_history();
		work(3 * EPOCH_NS, 10 * MS);
		check_history();
		assert_ends_now();
		assert_int_equal(history_row(0)->start_ns,
				 model.start_ns + recorder.wall_offset_ns);
	}
}

static void a_long_idle_time_is_flat(void **state)
{
	start(4, 0);
	work(5 * NS_PER_SECOND, 10 * MS);
	int64_t middle_ns = recorder.now_ns + 15 * DAY, level_bytes = level_of(&model.all);

	recorder.now_ns += 30 * DAY;
	for (int round = 0; round < 2; round++) {
		check_history();
		assert_ends_now();
		assert_int_equal(global_row_at(middle_ns)->low_bytes, level_bytes);
		assert_int_equal(global_row_at(middle_ns)->high_bytes, level_bytes);
		work(5 * NS_PER_SECOND, 10 * MS);
	}
}

static void a_reset_keeps_the_history(void **state)
{
	for (int64_t precision_bytes = 0; precision_bytes <= 64 << 10;
	     precision_bytes += 64 << 10) {
		start(4, precision_bytes);
		for (int round = 0; round < 20; round++) {
			work(1234 * MS, 3 * MS);
			bare_reset();
			check_history();
		}
	}
}

static size_t series_of_holder(uint32_t number)
{
	size_t count = 0;

	for (size_t at = 0; at < snapshot.tables[TABLE_HISTORY].count;
	     at += recorder_series_length(&snapshot, at))
		count += levels_of(history_row(at)) == &model.holders[number].levels;
	return count;
}

static void too_many_subjects_fit_in_a_mib_and_leave_room_for_a_large_one(void **state)
{
	const uint32_t late = MAX_HOLDERS - 1;

	start(MAX_HOLDERS, 0);
	model.holder_count = late;
	for (int round = 0; round < 10; round++) {
		work(10 * NS_PER_SECOND, MS);
		assert_int_equal(check_history(), LIMIT_SERIES);
	}
	for (uint32_t place = 0; place < BLOCKS_OF_HOLDER; place++) {
		toggle(1, late, place, 1 << 20);
		work(NS_PER_SECOND, MS);
		check_history();
	}
	assert_int_equal(series_of_holder(late), 2);
	assert_in_range(model.history_bytes, 1 << 19, 1 << 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bounds_hold_the_true_extremes_at_any_moment),
		cmocka_unit_test(sixty_days_are_finest_at_the_end),
		cmocka_unit_test(a_short_spike_is_still_there_after_sixty_days),
		cmocka_unit_test(a_step_of_the_wall_clock_moves_the_whole_history),
		cmocka_unit_test(a_long_idle_time_is_flat),
		cmocka_unit_test(a_reset_keeps_the_history),
		cmocka_unit_test(too_many_subjects_fit_in_a_mib_and_leave_room_for_a_large_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
