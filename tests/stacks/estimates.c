/* The arithmetic of sampling against libm, and the errors of seeded samples against the truth. */
#include <math.h>
#include <stdlib.h>

#include "recorder.h"

static const uint64_t periods[] = { 1, 100, 4096, 12345, 512 << 10, 1000000007, 1 << 30 };

/* Figures are whole numbers, so each may also be off by one. */
static void assert_near(double value, double expected, double part)
{
	if (fabs(value - expected) > 1 + part * expected)
		fail_msg("%.17g is not within %g of %.17g", value, part, expected);
}

static void a_weight_is_the_inverse_of_the_chance(void **state)
{
	for (const uint64_t *period = periods; period < periods + ARRAY_LENGTH(periods); period++) {
		uint64_t unit = *period / 16 + 1;

		for (uint64_t size = 0; size < UINT64_C(1) << 47; size += size / 16 + 1) {
			struct sample_weight weight = sample_weight_of(size, *period, unit);
			double chance = -expm1(-(double)(size ? size : 1) / (double)*period);
			double bytes = (double)size / chance;
			double variance = bytes * bytes * (1 - chance);

			assert_near(weight.estimate[COUNT], COUNT_UNIT / chance, 1e-5);
			assert_near(weight.estimate[BYTES], bytes, 1e-5);
			/* Each of its two factors is cut to whole bytes. */
			assert_true(fabs((double)weight.variance * unit - variance) <=
				    unit + 2 * bytes + 1e-4 * variance);
		}
	}
}

static void without_a_period_a_block_stands_for_itself(void **state)
{
	for (uint64_t size = 0; size < UINT64_C(1) << 47; size = 3 * size + 1) {
		struct sample_weight weight = sample_weight_of(size, 0, 0);

		assert_int_equal(weight.estimate[COUNT], COUNT_UNIT);
		assert_int_equal(weight.estimate[BYTES], size);
		assert_int_equal(weight.variance, 0);
	}
}

/* A block is sampled if the distance is less than its size. */
static void distances_are_exponential(void **state)
{
	enum { DRAWS = 1000000 };
	static const double multiples[] = { 0, 1e-4, 0.003, 0.1, 0.5, 0.693, 1, 2, 5, 9 };
	uint64_t seed = 1;

	for (const uint64_t *period = periods; period < periods + ARRAY_LENGTH(periods); period++) {
		double hits[ARRAY_LENGTH(multiples)] = { 0 }, sizes[ARRAY_LENGTH(multiples)],
		       sum = 0;

		for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
			sizes[i] = floor(multiples[i] * (double)*period) + 1;
		for (int draw = 0; draw < DRAWS; draw++) {
			double distance = (double)sample_draw_distance(&seed, *period);

			assert_true(distance >= 0);
			sum += distance;
			for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
				hits[i] += distance < sizes[i];
		}
		assert_near(sum, DRAWS / expm1(1 / (double)*period), 5 / sqrt(DRAWS));
		for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
			double chance = -expm1(-sizes[i] / (double)*period);

			assert_near(hits[i], DRAWS * chance,
				    4 * sqrt((1 - chance) / (DRAWS * chance)));
		}
	}
}

enum { SITES = 2000, BLOCKS = 2000000, PERIOD_BYTES = 4096 };

static struct heap {
	uint64_t seed, period_bytes;
	int64_t countdown_bytes;
	int64_t truth[SITES];
	struct block {
		uint32_t site, size;
		uint32_t period_bytes; /* 0 if it has no sample */
	} blocks[BLOCKS];
} heap;

static void set_period(uint64_t period_bytes)
{
	if (period_bytes > heap.period_bytes)
		stacks_note_period(&recorder.stacks, period_bytes);
	heap.period_bytes = period_bytes;
	heap.countdown_bytes = sample_draw_distance(&heap.seed, period_bytes);
}

static int start(void **state)
{
	static uint64_t seed;

	heap = (struct heap){ .seed = ++seed };
	recorder_start(0, PERIOD_BYTES / 16 + 1);
	set_period(PERIOD_BYTES);
	return 0;
}

static struct sample_weight weight_of(struct block block)
{
	return sample_weight_of(block.size, block.period_bytes,
				recorder.ledger->view.header->variance_unit);
}

static void release(size_t index)
{
	struct block block = heap.blocks[index];

	heap.truth[block.site] -= block.size;
	if (block.period_bytes) {
		struct sample_weight weight = weight_of(block);

		stacks_remove(&recorder.stacks, recorder_stack(block.site), 0, &weight,
			      &(struct block_end){ 0 });
	}
	heap.blocks[index] = (struct block){ 0 };
}

/* As realloc does, this counts the new block and then frees the one that was there. */
static void place(size_t index, uint32_t site, uint32_t size)
{
	struct block block = { site, size, 0 };

	heap.truth[site] += size;
	if ((heap.countdown_bytes -= size) < 0) {
		block.period_bytes = heap.period_bytes;
		struct sample_weight weight = weight_of(block);

		stacks_add(&recorder.stacks, recorder_stack(site), 0, &weight);
		set_period(heap.period_bytes);
	}
	release(index);
	heap.blocks[index] = block;
}

static void assert_nine_rows_in_ten_hold_the_truth(void)
{
	struct snapshot snapshot = { 0 };
	double rows = 0, within = 0, within_half = 0, estimate = 0, truth = 0;

	bare_snapshot(&snapshot);
	for (size_t i = 0; i < snapshot.tables[TABLE_STACKS].count; i++) {
		const struct stack_row *row = table_row(&snapshot, TABLE_STACKS, i);
		int64_t miss =
			labs(row->current_bytes - heap.truth[recorder_number_of(&row->stack)]);

		estimate += (double)row->current_bytes;
		if (row->samples < 10)
			continue;
		rows++;
		within += miss <= row->current_bytes_error;
		within_half += miss <= row->current_bytes_error / 2;
	}
	for (int site = 0; site < SITES; site++)
		truth += (double)heap.truth[site];
	print_message("%.1f%% of %.0f rows; %.1f%% in half the error; the sum is %+.2f%% off\n",
		      100 * within / rows, rows, 100 * within_half / rows,
		      100 * (estimate / truth - 1));
	snapshot_release(&snapshot);
	assert_true(rows > SITES / 4.0 && within >= 0.9 * rows);
	/* Half of an honest error holds two rows in three, so this refuses one that is too wide. */
	assert_true(within_half < 0.85 * rows);
	assert_near(estimate, truth, 0.03);
}

/* Some sites get a few samples, and others hundreds. */
static uint32_t uneven_site(void)
{
	return random_below(&heap.seed, random_below(&heap.seed, SITES) + 1);
}

static uint32_t mixed_size(void)
{
	return 1 + random_below(&heap.seed, 2U << random_below(&heap.seed, 12));
}

static void a_pattern_as_long_as_the_period(void **state)
{
	for (size_t i = 0; i < BLOCKS; i++)
		place(i, i % SITES, PERIOD_BYTES / 16);
	assert_nine_rows_in_ten_hold_the_truth();
}

static void small_blocks_that_follow_large_ones(void **state)
{
	for (size_t i = 0; i < BLOCKS; i++) {
		place(i, 0, 3 * PERIOD_BYTES);
		place(i, i % SITES, 64);
	}
	assert_nine_rows_in_ten_hold_the_truth();
}

static void mixed_sizes_of_which_half_are_freed(void **state)
{
	for (size_t i = 0; i < BLOCKS; i++) {
		place(i, uneven_site(), mixed_size());
		if (i % 2)
			release(random_below(&heap.seed, i));
	}
	assert_nine_rows_in_ten_hold_the_truth();
}

static void blocks_that_grow_by_realloc(void **state)
{
	for (size_t i = 0; i < BLOCKS; i++) {
		size_t index = random_below(&heap.seed, BLOCKS / 8);

		place(index, uneven_site(), heap.blocks[index].size + mixed_size());
	}
	assert_nine_rows_in_ten_hold_the_truth();
}

static void a_period_that_changes(void **state)
{
	for (size_t i = 0; i < BLOCKS; i++) {
		if (i % 1000 == 0)
			set_period(PERIOD_BYTES << random_below(&heap.seed, 9));
		place(i, uneven_site(), 32 * mixed_size());
	}
	assert_nine_rows_in_ten_hold_the_truth();
}

/* This is how it goes in a busy program: a few dense samples, and then sparse ones. */
static void a_period_that_rises_and_stays(void **state)
{
	for (size_t i = 0; i < BLOCKS; i++) {
		if (i == BLOCKS / 10)
			set_period(1 << 20);
		place(i, uneven_site(), 4 * mixed_size());
	}
	assert_nine_rows_in_ten_hold_the_truth();
}

#define COVERAGE(pattern) cmocka_unit_test_setup(pattern, start)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_weight_is_the_inverse_of_the_chance),
		cmocka_unit_test(without_a_period_a_block_stands_for_itself),
		cmocka_unit_test(distances_are_exponential),
		COVERAGE(a_pattern_as_long_as_the_period),
		COVERAGE(small_blocks_that_follow_large_ones),
		COVERAGE(mixed_sizes_of_which_half_are_freed),
		COVERAGE(blocks_that_grow_by_realloc),
		COVERAGE(a_period_that_changes),
		COVERAGE(a_period_that_rises_and_stays),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
