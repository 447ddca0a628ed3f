/* Each of the counting rules on its own, and the ledger's edges. */
#include <string.h>

#include "count/capacity.h"
#include "ledger/registry.h"
#include "ledger/request.h"
#include "unit/bare.h"

enum { DEFAULT_PRECISION = 64 << 10 };

static struct snapshot snapshot;

static amount bytes(int64_t value)
{
	return (amount){ 0, value };
}

static struct interval interval(int64_t start, int64_t end, int64_t high, int64_t low)
{
	return (struct interval){ bytes(start), bytes(end), bytes(high), bytes(low) };
}

static void only_an_overrun_is_carried_when_alone(void **state)
{
	struct capacity parent = { bytes(100), bytes(0) };

	assert_int_equal(capacity_carry(parent, interval(0, 10, 80, 0), true).alloc[BYTES], 90);
	assert_int_equal(capacity_carry(parent, interval(0, 10, 130, 0), true).alloc[BYTES], 120);
	assert_int_equal(capacity_carry(parent, interval(0, 10, 80, 0), true).free[BYTES], 10);
}

static void capacities_add_up_when_intervals_may_overlap(void **state)
{
	struct capacity parent = { bytes(100), bytes(5) };
	struct capacity after = capacity_carry(parent, interval(0, 10, 80, 0), false);

	assert_int_equal(after.alloc[BYTES], 170);
	assert_int_equal(after.free[BYTES], 15);
}

static void missing_capacity_is_taken_out_of_the_collected_lows(void **state)
{
	struct collected_marks sum = { 0 };

	capacity_collect(&sum, interval(200, 100, 200, 200));
	capacity_collect(&sum, interval(0, 100, 100, 0));
	assert_int_equal(sum.missing_free_capacity[BYTES], 100);
	assert_int_equal(capacity_normalise(&sum).low[BYTES], 100);
}

static void a_low_mark_is_clamped_between_nothing_and_the_level(void **state)
{
	assert_int_equal(capacity_clamp_low(bytes(-555424), bytes(34816))[BYTES], 0);
	assert_int_equal(capacity_clamp_low(bytes(50), bytes(40))[BYTES], 40);
}

static void a_small_row_is_not_blurred_by_the_slack(void **state)
{
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	struct bare_thread big = bare_start("big"), small = bare_start("small");
	ref event = registry_event(ledger, "e", false);

	bare_alloc(&big, event, 10 << 20);
	for (int i = 0; i < 1000; i++)
		bare_free(&small, bare_alloc(&small, event, 100), 100);
	bare_snapshot(&snapshot);
	assert_int_equal(ROW(&snapshot, TABLE_POOL, .pool = "small")->high_bytes, 100);
	assert_int_equal(ROW(&snapshot, TABLE_POOL, .pool = "small")->high_bytes_error, 0);
}

static void frees_still_in_a_batch_at_the_owners_exit_count_once(void **state)
{
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	struct bare_thread producer = bare_start("p"), consumer = bare_start("c");
	owner_id_t owner_id = 0;

	for (int i = 0; i < 1000; i++)
		owner_id = bare_alloc(&producer, registry_event(ledger, "e", false), 10);
	for (int i = 0; i < 900; i++)
		bare_free(&consumer, owner_id, 10);
	assert_false(amount_is_zero(bare_record(&consumer)->unsent_budget -
				    bare_record(&consumer)->unsent_room));
	bare_exit(&producer);
	for (int round = 0; round < 2; round++) {
		bare_snapshot(&snapshot);
		assert_int_equal(snapshot_global(&snapshot)->count_free, 900);
		assert_int_equal(snapshot_global(&snapshot)->orphan_count, 100);
		assert_int_equal(ROW(&snapshot, TABLE_USER, .user = "user")->count_alloc, 900);
		assert_int_equal(ROW(&snapshot, TABLE_USER, .user = "user")->count_free, 900);
		if (!round)
			bare_exit(&consumer);
	}
}

static void an_orphan_outlives_every_generation_of_its_bucket(void **state)
{
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	ref event = registry_event(ledger, "e", false);
	struct bare_thread thread = bare_start("p");
	owner_id_t orphan = bare_alloc(&thread, event, 100);

	for (int i = 0; i < LAST_GENERATION + 10; i++) {
		bare_exit(&thread);
		thread = bare_start("p");
		owner_id_t owner_id = bare_alloc(&thread, event, 1);

		assert_true(owner_id != orphan && owner_id_generation(owner_id) <= LAST_GENERATION);
		bare_free(&thread, owner_id, 1);
	}
	bare_free(&thread, orphan, 100);
	bare_snapshot(&snapshot);
	assert_int_equal(snapshot_global(&snapshot)->current_bytes, 0);
	assert_int_equal(((struct summary_row *)snapshot.tables[TABLE_THREAD].rows)->count_free, 1);
}

static void a_call_that_slips_past_a_reset_is_still_in_its_threads_row(void **state)
{
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	struct bare_thread thread = bare_start("main");

	bare_alloc(&thread, registry_event(ledger, "e", false), 100010);
	bare_reset();
	/* As if the reset had read the sums just before that call. */
	amount_store(&bare_record(&thread)->total.reset_level, one_block(10));
	bare_snapshot(&snapshot);
	assert_int_equal(ROW(&snapshot, TABLE_THREAD, .thread_id = 1)->current_bytes, 100010);
	assert_int_equal(ROW(&snapshot, TABLE_THREAD, .thread_id = 1)->bytes_free, 0);
}

/* Without this, the tests that require no clamp could not fail. */
static void a_wrong_sum_is_counted_as_a_clamp(void **state)
{
	for (int64_t wrong_bytes = -1000000; wrong_bytes <= 1000000; wrong_bytes += 2000000) {
		struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
		struct bare_thread thread = bare_start("main");
		owner_id_t owner_id =
			bare_alloc(&thread, registry_event(ledger, "e", false), 2000000);
		struct bucket *bucket = ledger_at(ledger, owner_id_bucket(owner_id));

		bare_snapshot(&snapshot);
		assert_relations_at_rest(&snapshot);
		amount_add(&bucket->alloc, bytes(wrong_bytes));
		bare_snapshot(&snapshot);
		assert_true(snapshot.clamps > 0);
	}
}

static bool refuse_to_grow(struct ledger *ledger, size_t end_bytes)
{
	return false;
}

static void a_full_ledger_keeps_the_global_total_and_warns(void **state)
{
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	struct bare_thread early = bare_start("early");

	ledger->grow = refuse_to_grow;
	struct bare_thread late = bare_start("late");
	owner_id_t first = bare_alloc(&early, registry_event(ledger, "e", false), 100);

	bare_alloc(&late, registry_event(ledger, "f", false), 30);
	bare_free(&late, first, 100);
	bare_snapshot(&snapshot);
	assert_int_equal(snapshot_global(&snapshot)->bytes_alloc, 130);
	assert_int_equal(snapshot_global(&snapshot)->current_bytes, 30);
	assert_int_equal(snapshot.warning_count, 1);
	assert_non_null(strstr(snapshot.warnings[0], "could not grow"));
}

/* Each round adds 2^60 to the lifetime sums, so they pass every power of two and then wrap. */
static void live_bytes_are_right_however_much_has_been_freed(void **state)
{
	const int64_t block_bytes = INT64_C(1) << 46;
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	struct bare_thread owner = bare_start("owner"), other = bare_start("other");
	ref event = registry_event(ledger, "e", false);

	bare_alloc(&owner, event, 1000);
	for (int round = 0; round < 18; round++) {
		for (int i = 0; i < 1 << 14; i++)
			bare_free(i % 4 ? &owner : &other, bare_alloc(&owner, event, block_bytes),
				  block_bytes);
		bare_snapshot(&snapshot);
		assert_relations_at_rest(&snapshot);
		assert_int_equal(snapshot_global(&snapshot)->current_bytes, 1000);
		assert_int_equal(snapshot_global(&snapshot)->high_bytes / block_bytes, 1);
		assert_int_equal(ROW(&snapshot, TABLE_USER, .user = "user")->current_bytes, 1000);
		assert_int_equal(ROW(&snapshot, TABLE_THREAD, .thread_id = 1)->current_bytes, 1000);
		if (round < 7)
			assert_int_equal(snapshot_global(&snapshot)->bytes_free,
					 (int64_t)(round + 1) << 60);
	}
	bare_reset();
	bare_free(&owner, bare_alloc(&owner, event, 50), 50);
	bare_snapshot(&snapshot);
	assert_int_equal(snapshot_global(&snapshot)->bytes_alloc, 1050);
	assert_int_equal(snapshot_global(&snapshot)->bytes_free, 50);
}

static void a_threshold_fires_on_the_byte_and_at_each_further_quarter(void **state)
{
	struct ledger *ledger = bare_ledger(DEFAULT_PRECISION);
	struct bare_thread thread = bare_start("main");
	ref event = registry_event(ledger, "e", false);
	int64_t fired[4] = { 0 }, live = 0;
	size_t count = 0;

	ledger->threshold_bytes = 1000000;
	while (count < ARRAY_LENGTH(fired)) {
		bare_alloc(&thread, event, 100);
		live += 100;
		if (request_take(&ledger->view, REQUEST_THRESHOLD))
			fired[count++] = live;
	}
	assert_memory_equal(fired, ((int64_t[]){ 1000100, 1250100, 1562600, 1953200 }),
			    sizeof(fired));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_an_overrun_is_carried_when_alone),
		cmocka_unit_test(capacities_add_up_when_intervals_may_overlap),
		cmocka_unit_test(missing_capacity_is_taken_out_of_the_collected_lows),
		cmocka_unit_test(a_low_mark_is_clamped_between_nothing_and_the_level),
		cmocka_unit_test(a_small_row_is_not_blurred_by_the_slack),
		cmocka_unit_test(frees_still_in_a_batch_at_the_owners_exit_count_once),
		cmocka_unit_test(an_orphan_outlives_every_generation_of_its_bucket),
		cmocka_unit_test(a_call_that_slips_past_a_reset_is_still_in_its_threads_row),
		cmocka_unit_test(a_wrong_sum_is_counted_as_a_clamp),
		cmocka_unit_test(a_full_ledger_keeps_the_global_total_and_warns),
		cmocka_unit_test(live_bytes_are_right_however_much_has_been_freed),
		cmocka_unit_test(a_threshold_fires_on_the_byte_and_at_each_further_quarter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
