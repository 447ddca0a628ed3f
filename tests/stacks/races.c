/* Two changes of the recorder's tables that meet, at each instruction of the first. */
#include <sys/mman.h>

#include "ledger/registry.h"
#include "recorder.h"
#include "recorder/ranges.h"
#include "unit/preempt.h"

enum { MIB = 1 << 20 };

static struct snapshot snapshot;
static struct range_table ranges;
static struct stack_handle held;

static void start(void)
{
	__libc_single_threaded = false;
	recorder_start(0, 0);
	/* The library's memory is wiped in a child, but here the child goes on with the race. */
	madvise(recorder.ledger->view.header, FIRST_SEGMENT_BYTES, MADV_KEEPONFORK);
	recorder.ledger->view.header->records_mappings = true;
	ranges = (struct range_table){ 0 };
	ranges_start(&ranges, &recorder.stacks);
	ranges.nodes.is_wiped_on_fork = false;
	held = recorder_stack(1);
	recorder_change(held, 1000);
}

/* Returns the bytes of all stacks, after a check that each is whole and stands once. */
static int64_t bytes_of_stacks(void)
{
	uint64_t seen = 0;
	int64_t bytes = 0;

	bare_snapshot(&snapshot);
	const struct stack_row *rows = snapshot.tables[TABLE_STACKS].rows;

	for (size_t i = 0; i < snapshot.tables[TABLE_STACKS].count; i++) {
		bytes += rows[i].current_bytes;
		if (!rows[i].stack.id)
			continue;
		assert_true(recorder_has_right_frames(&rows[i].stack));
		assert_false(seen >> recorder_number_of(&rows[i].stack) & 1);
		seen |= UINT64_C(1) << recorder_number_of(&rows[i].stack);
	}
	return bytes;
}

static void add_to_stack_2(void)
{
	recorder_change(recorder_stack(2), 200);
}

/* The first may never go on, so the second's block must show at once. */
static void add_to_stack_2_and_look(void)
{
	add_to_stack_2();
	assert_in_range(bytes_of_stacks(), 1200, 1400);
}

static void check_both_were_added(void)
{
	assert_int_equal(bytes_of_stacks(), 1400);
}

static void two_threads_add_the_same_stack(void **state)
{
	start();
	preempt_everywhere(
		(struct race){ add_to_stack_2, add_to_stack_2_and_look, check_both_were_added, 0 });
}

static void fill_table(void)
{
	recorder.stacks.limit_bytes = recorder.stacks.used_bytes;
}

static void add_to_held_stack(void)
{
	recorder_change(held, 200);
}

static void a_stack_is_replaced_while_another_thread_changes_it(void **state)
{
	start();
	fill_table();
	preempt_everywhere(
		(struct race){ add_to_held_stack, add_to_stack_2, check_both_were_added, 0 });
	start();
	fill_table();
	preempt_everywhere(
		(struct race){ add_to_stack_2, add_to_held_stack, check_both_were_added, 0 });
}

static struct range_change change_of(uint64_t first_mib, uint64_t end_mib, uint64_t stamp)
{
	return (struct range_change){ .start = first_mib * MIB,
				      .end = end_mib * MIB,
				      .stamp = stamp,
				      .kind = RANGE_OF_PROGRAM,
				      .page_shift = 12,
				      .stack_kind = STACK_OF_ANONYMOUS };
}

static void map(uint64_t first_mib, uint64_t end_mib, uint64_t stamp)
{
	struct range_change change = change_of(first_mib, end_mib, stamp);

	change.stack = stack_index_other(&recorder.stacks, change.stack_kind);
	ranges_add(&ranges, &change);
}

static void unmap_20_to_30(void)
{
	struct range_change change = change_of(20, 30, 2);

	ranges_remove(&ranges, &change);
}

/* The kernel has handed out a part of those addresses again. */
static void map_22_to_25(void)
{
	map(22, 25, 3);
}

static void check_ranges(void)
{
	static const uint64_t expected[][2] = { { 10, 20 }, { 22, 25 }, { 30, 40 } };
	struct range_change found = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
		assert_true(ranges_find_after(&ranges, found.end, &found));
		assert_int_equal(found.start, expected[i][0] * MIB);
		assert_int_equal(found.end, expected[i][1] * MIB);
	}
	assert_false(ranges_find_after(&ranges, found.end, &found));
	bare_snapshot(&snapshot);
	assert_int_equal(snapshot_global(&snapshot)->mapped_bytes, 23 * MIB);
}

static void addresses_are_mapped_again_before_their_unmapping_is_recorded(void **state)
{
	start();
	map(10, 40, 1);
	preempt_everywhere((struct race){ unmap_20_to_30, map_22_to_25, check_ranges, 0 });
	start();
	map(10, 40, 1);
	preempt_everywhere((struct race){ map_22_to_25, unmap_20_to_30, check_ranges, 0 });
}

static ref pools[2];

static void name_first(void)
{
	pools[0] = registry_name(recorder.ledger, NAME_POOL, "new");
}

static void name_second(void)
{
	pools[1] = registry_name(recorder.ledger, NAME_POOL, "new");
}

static void check_one_pool(void)
{
	assert_int_equal(pools[0], pools[1]);
	assert_int_not_equal(pools[0], recorder.ledger->overflow_pool);
}

static void two_threads_add_the_same_name(void **state)
{
	start();
	preempt_everywhere((struct race){ name_first, name_second, check_one_pool, 0 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_threads_add_the_same_stack),
		cmocka_unit_test(a_stack_is_replaced_while_another_thread_changes_it),
		cmocka_unit_test(addresses_are_mapped_again_before_their_unmapping_is_recorded),
		cmocka_unit_test(two_threads_add_the_same_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
