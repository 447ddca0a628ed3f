/*
 * Real threads at full speed on one ledger, under a stream of snapshots. Run under the sanitizers.
 */
#include <pthread.h>
#include <sched.h>

#include "count/thread.h"
#include "ledger/registry.h"
#include "unit/bare.h"

enum { WORKERS = 4, LIVES = 40, STEPS = 1500, SLOTS = 256, MOST_BYTES = 500, SIZE_SHIFT = 48 };

static struct ledger *ledger;
static _Atomic uint64_t slots[SLOTS]; /* a block's size, above its owner id */
static _Atomic int64_t allocated_bytes;
static _Atomic int running;

static void release(struct bare_thread *thread, uint64_t block)
{
	if (block)
		bare_free(thread, block & ((UINT64_C(1) << SIZE_SHIFT) - 1), block >> SIZE_SHIFT);
}

static void live_one_life(uint64_t *random)
{
	static const char *const names[] = { "a", "b", "c" };
	struct bare_thread thread = bare_start(names[random_below(random, 3)]);
	ref event = registry_event(ledger, names[random_below(random, 3)], false);

	for (int step = 0; step < STEPS; step++) {
		uint64_t bytes = 1 + random_below(random, MOST_BYTES);
		owner_id_t owner_id = bare_alloc(&thread, event, bytes);
		uint32_t roll = random_below(random, 300);

		allocated_bytes += (int64_t)bytes;
		if (roll == 0)
			owner_id = count_unclaim(bare_enter(&thread), owner_id, bytes);
		if (roll == 1)
			thread_choose_account(bare_record(&thread),
					      registry_account(ledger, names[step % 3], "host"));
		if (roll == 2)
			sched_yield();
		release(&thread, atomic_exchange(&slots[random_below(random, SLOTS)],
						 bytes << SIZE_SHIFT | owner_id));
	}
	bare_exit(&thread);
}

static void *work(void *seed)
{
	uint64_t random = (uintptr_t)seed;

	for (int life = 0; life < LIVES; life++)
		live_one_life(&random);
	running--;
	return NULL;
}

static void watch(struct snapshot *snapshot, bool resets)
{
	int64_t allocated = 0;

	for (int round = 0; running; round++) {
		bare_snapshot(snapshot);
		assert_relations(snapshot);
		assert_true(snapshot_global(snapshot)->lifetime_count_alloc >= allocated);
		allocated = snapshot_global(snapshot)->lifetime_count_alloc;
		if (resets && round % 8 == 0)
			bare_reset();
	}
}

static void assert_all_rows_empty(const struct snapshot *snapshot)
{
	for (enum table_id table = 0; table <= TABLE_THREAD_BY_EVENT; table++) {
		for (size_t i = 0; i < snapshot->tables[table].count; i++) {
			const struct summary_row *row = table_row(snapshot, table, i);

			assert_int_equal(row->current_count, 0);
			assert_int_equal(row->current_bytes, 0);
			assert_int_equal(row->orphan_bytes, 0);
		}
	}
}

/* Readers would hide a reservation that has drifted, so this looks at the rows themselves. */
static void assert_nothing_reserved(void)
{
	const struct row *row;

	view_each(&ledger->view, RECORD_ROW, row) {
		assert_true(amount_is_zero(amount_load(&row->reserved)));
		assert_true(amount_is_zero(amount_load(&row->slack)));
	}
}

static void race(int64_t precision_bytes, bool resets)
{
	const int64_t most_live = (int64_t)(SLOTS + WORKERS) * MOST_BYTES;
	struct snapshot snapshot = { 0 };
	pthread_t workers[WORKERS];

	ledger = bare_ledger(precision_bytes);
	struct bare_thread sweeper = bare_start("sweeper");

	allocated_bytes = 0;
	running = WORKERS;
	for (uintptr_t i = 0; i < WORKERS; i++)
		assert_int_equal(pthread_create(&workers[i], NULL, work, (void *)(i + 1)), 0);
	watch(&snapshot, resets);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	for (int i = 0; i < SLOTS; i++)
		release(&sweeper, atomic_exchange(&slots[i], 0));

	bare_snapshot(&snapshot);
	const struct summary_row *total = snapshot_global(&snapshot);

	assert_int_equal(total->lifetime_count_alloc, WORKERS * LIVES * STEPS);
	assert_int_equal(total->lifetime_count_free, WORKERS * LIVES * STEPS);
	assert_int_equal(total->lifetime_bytes_alloc, allocated_bytes);
	assert_int_equal(total->lifetime_bytes_free, allocated_bytes);
	assert_in_range(total->high_bytes - total->high_bytes_error, 0, most_live);
	assert_in_range(total->high_bytes, SLOTS, most_live + 3 * precision_bytes * (WORKERS + 1));
	assert_relations_at_rest(&snapshot);
	assert_all_rows_empty(&snapshot);
	bare_exit(&sweeper);
	assert_nothing_reserved();
	snapshot_release(&snapshot);
}

static void totals_are_exact_after_a_race(void **state)
{
	race(4096, false);
}

static void totals_are_exact_after_a_race_at_precision_0(void **state)
{
	race(0, false);
}

static void resets_during_a_race_lose_nothing(void **state)
{
	race(64 << 10, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(totals_are_exact_after_a_race),
		cmocka_unit_test(totals_are_exact_after_a_race_at_precision_0),
		cmocka_unit_test(resets_during_a_race_lose_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
