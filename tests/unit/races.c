/* A reset or a reading that meets a heap call or another reset, at each of their instructions. */
#include <sys/mman.h>

#include "base/os.h"
#include "count/create.h"
#include "count/peak.h"
#include "count/thread.h"
#include "ledger/registry.h"
#include "unit/bare.h"
#include "unit/preempt.h"

enum { PRECISION = 64 << 10, BIG = 500000000, MEDIUM = 1000000, SMALL = 100000 };

static struct ledger *ledger;
static struct bare_thread first, second;
static struct snapshot snapshot;
static owner_id_t held;
static ref event;

static void start(int threads)
{
	__libc_single_threaded = (char)(threads == 1);
	ledger = bare_ledger(PRECISION);
	/* The library's memory is wiped in a child, but here the child goes on with the race. */
	madvise(ledger->view.header, FIRST_SEGMENT_BYTES, MADV_KEEPONFORK);
	event = registry_event(ledger, "e", false);
	first = bare_start("first");
	if (threads > 1)
		second = bare_start("second");
}

static void spike(struct bare_thread *thread, uint64_t bytes)
{
	bare_free(thread, bare_alloc(thread, event, bytes), bytes);
}

static const struct summary_row *total(void)
{
	bare_snapshot(&snapshot);
	return snapshot_global(&snapshot);
}

static void assert_peak(const struct summary_row *row, int64_t least, int64_t most)
{
	assert_true(row->high_bytes >= least);
	assert_in_range(row->high_bytes - row->high_bytes_error, 0, most);
	assert_in_range(row->high_bytes_error, 0, 2 * 3 * PRECISION);
}

static void second_spikes(void)
{
	spike(&second, SMALL * 3);
}

static void first_frees_and_resets(void)
{
	bare_free(&first, held, BIG);
	bare_reset();
}

static void check_old_peak_is_gone(void)
{
	assert_peak(total(), 0, SMALL * 3);
	assert_int_equal(total()->current_bytes, 0);
}

static void a_reset_during_a_call_keeps_no_old_peak(void **state)
{
	start(2);
	spike(&second, SMALL * 3);
	held = bare_alloc(&first, event, BIG);
	preempt_everywhere(
		(struct race){ second_spikes, first_frees_and_resets, check_old_peak_is_gone, 0 });
}

static void first_frees(void)
{
	bare_free(&first, held, BIG);
}

static void check_low_mark_is_nothing(void)
{
	bare_alloc(&first, event, BIG);
	assert_int_equal(total()->low_bytes, 0);
	assert_int_equal(ROW(&snapshot, TABLE_POOL, .pool = "first")->low_bytes, 0);
}

/* With no slack, the reservations alone give the marks. */
static void a_free_during_a_reset_is_in_the_low_mark(void **state)
{
	start(2);
	ledger->precision = NOTHING;
	ledger->view.header->precision_bytes = 0;
	held = bare_alloc(&first, event, BIG);
	preempt_everywhere((struct race){ bare_reset, first_frees, check_low_mark_is_nothing, 3 });
}

/* A change of pool carries the thread's capacities to the shared rows. */
static void first_changes_pool(void)
{
	thread_name_pool(ledger, bare_record(&first), registry_name(ledger, NAME_POOL, "other"));
	bare_enter(&first);
}

static void leave_capacity_in_rows(void)
{
	spike(&first, BIG);
	first_changes_pool();
	spike(&first, 1);
	thread_name_pool(ledger, bare_record(&first), registry_name(ledger, NAME_POOL, "first"));
	spike(&first, 1);
}

static void check_later_peak_is_exact(void)
{
	int64_t peak = total()->current_bytes + MEDIUM;

	/* The last block fits the window that the first opens, so only the capacities can show it.
	 */
	owner_id_t owner_id = bare_alloc(&first, event, MEDIUM - 20);

	spike(&first, 20);
	bare_free(&first, owner_id, MEDIUM - 20);
	assert_peak(total(), peak, peak);
}

/* A lone thread uses no locked instruction, but the command that resets is another process. */
static void a_reset_from_outside_is_not_undone_by_a_lone_thread(void **state)
{
	start(1);
	leave_capacity_in_rows();
	held = bare_alloc(&first, event, 10);
	preempt_everywhere(
		(struct race){ first_changes_pool, bare_reset, check_later_peak_is_exact, 0 });
}

static bool is_no_wait(long number, const long arguments[6])
{
	return number != SYS_futex;
}

/* The second that it waits for its turn passes at once. */
static void impatient_reset(void)
{
	os_guard = is_no_wait;
	bare_reset();
}

static void a_reset_that_overtakes_a_stuck_one_loses_no_later_peak(void **state)
{
	start(2);
	bare_alloc(&first, event, SMALL);
	leave_capacity_in_rows();
	preempt_everywhere(
		(struct race){ bare_reset, impatient_reset, check_later_peak_is_exact, 17 });
}

static void read_total(void)
{
	total();
}

/* The live bytes never fall below BIG, and are twice that for a moment. */
static void move_block_to_first(void)
{
	bare_alloc(&first, event, BIG);
	bare_free(&second, held, BIG);
}

static void move_block_to_second(void)
{
	bare_alloc(&second, event, BIG);
	bare_free(&first, held, BIG);
}

static void check_reading_is_near_the_truth(void)
{
	const struct summary_row *row = snapshot_global(&snapshot);

	assert_in_range(row->current_bytes, BIG - 2 * 4 * PRECISION, 2 * BIG + 2 * 4 * PRECISION);
	assert_true(row->current_bytes + row->current_bytes_error >= BIG);
}

static void a_reading_does_not_miss_memory_that_moves_between_threads(void **state)
{
	for (int to_first = 0; to_first <= 1; to_first++) {
		start(2);
		spike(&first, 1);
		spike(&second, 1);
		held = bare_alloc(to_first ? &second : &first, event, BIG);
		preempt_everywhere((struct race){
			read_total, to_first ? move_block_to_first : move_block_to_second,
			check_reading_is_near_the_truth, 29 });
	}
}

static void second_frees(void)
{
	bare_free(&second, held, SMALL);
}

/* A reader sees the same of a thread that was killed at that instruction. */
static void check_batch_is_not_counted_twice(void)
{
	const struct summary_row *row = total();

	assert_in_range(row->current_bytes - BIG, SMALL, 2 * SMALL + row->current_bytes_error);
}

static void a_batch_that_is_half_sent_is_never_taken_off_twice(void **state)
{
	enum { PART = 10000 };

	start(2);
	/* A thread earns its budget by what it has sent. */
	for (int i = 0; i < 100; i++)
		bare_free(&second, bare_alloc(&first, event, MEDIUM), MEDIUM);
	held = bare_alloc(&first, event, SMALL);
	bare_alloc(&first, event, SMALL);
	bare_alloc(&first, event, BIG);
	bare_free(&second, bare_alloc(&first, event, PART), PART);
	preempt_everywhere((struct race){ second_frees, check_batch_is_not_counted_twice,
					  check_batch_is_not_counted_twice, 0 });
}

static void first_allocates(void)
{
	bare_alloc(&first, event, SMALL);
}

static void check_nothing_was_freed(void)
{
	assert_int_equal(total()->bytes_free, 0);
}

static void a_shared_level_that_lags_makes_up_no_free(void **state)
{
	start(2);
	peak_share_level(ledger);
	preempt_everywhere((struct race){ first_allocates, check_nothing_was_freed,
					  check_nothing_was_freed, 0 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reset_during_a_call_keeps_no_old_peak),
		cmocka_unit_test(a_free_during_a_reset_is_in_the_low_mark),
		cmocka_unit_test(a_reset_from_outside_is_not_undone_by_a_lone_thread),
		cmocka_unit_test(a_reset_that_overtakes_a_stuck_one_loses_no_later_peak),
		cmocka_unit_test(a_reading_does_not_miss_memory_that_moves_between_threads),
		cmocka_unit_test(a_batch_that_is_half_sent_is_never_taken_off_twice),
		cmocka_unit_test(a_shared_level_that_lags_makes_up_no_free),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
