/* A ledger whose writer stopped at any instruction still reads, and a damaged one says so. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder.h"
#include "report/take.h"

enum { STACKS = 24, BLOCK_BYTES = 1 << 20, ROOM_BYTES = 2048, COMPARED_BYTES = 128 << 10 };

static struct ledger_header *header;
static struct ledger_view view;
static struct snapshot snapshot;

static int start(void **state)
{
	if (header)
		munmap(header, LEDGER_MAX_BYTES);
	header = mmap(NULL, LEDGER_MAX_BYTES, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_true(header != MAP_FAILED);
	recorder_start_in(header);
	assert_null(view_open(&view, header, LEDGER_MAX_BYTES));
	return 0;
}

static void read_ledger(void)
{
	snapshot_release(&snapshot);
	assert_null(snapshot_take(&snapshot, &view, REASON_DEAD));
}

/* Each stack gets one block, whose size tells the stack's number. Every other block is freed. */
static void write_stacks(uint64_t first, uint64_t count)
{
	for (uint64_t number = first; number < first + count; number++) {
		struct stack_handle stack = recorder_stack(number);

		recorder_change(stack, BLOCK_BYTES + (int64_t)number);
		recorder_enter_after(number % 3 ? EPOCH_NS / 3 : 3 * EPOCH_NS);
		if (number % 2)
			recorder_change(stack, -BLOCK_BYTES - (int64_t)number);
	}
}

static int64_t bytes_of_stack(int64_t id)
{
	for (size_t i = 0; i < snapshot.tables[TABLE_STACKS].count; i++) {
		const struct call_stack *stack = table_row(&snapshot, TABLE_STACKS, i);

		if (stack->id == id)
			return BLOCK_BYTES + (int64_t)recorder_number_of(stack);
	}
	fail_msg("the history names a stack that is not there");
	return 0;
}

/* No stack shows the frames or the figures of one that had its place before. */
static void check_stacks(void)
{
	read_ledger();
	assert_int_equal(snapshot.warning_count, 0);
	for (size_t i = 0; i < snapshot.tables[TABLE_STACKS].count; i++) {
		const struct stack_row *row = table_row(&snapshot, TABLE_STACKS, i);

		if (!row->stack.id)
			continue;
		assert_true(recorder_has_right_frames(&row->stack) && row->complete);
		assert_true(!row->current_bytes ||
			    row->current_bytes == bytes_of_stack(row->stack.id));
	}
}

/* Nor does it show that one's history, and no series has a gap. */
static void check_history(void)
{
	const struct history_row *history = snapshot.tables[TABLE_HISTORY].rows;

	assert_int_equal(history->scope, SERIES_GLOBAL);
	assert_int_equal(history->start_ns, 1000 * NS_PER_SECOND + recorder.wall_offset_ns);
	for (size_t at = 0; at < snapshot.tables[TABLE_HISTORY].count;)
		at += recorder_series_length(&snapshot, at);
	for (size_t i = 0; i < snapshot.tables[TABLE_HISTORY].count; i++)
		assert_true(history[i].stack_id == FIGURE_NULL || !history[i].high_bytes ||
			    history[i].high_bytes == bytes_of_stack(history[i].stack_id));
}

/* A child writes the stacks, one instruction at a time. Returns how many changed the ledger. */
static long read_after_each_instruction(uint64_t first, uint64_t count)
{
	static char seen[COMPARED_BYTES];
	long changes = 0;
	int status;
	pid_t child = fork();

	if (!child) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP))
			_exit(1);
		write_stacks(first, count);
		_exit(0);
	}
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		size_t bytes = (size_t)header->used * LEDGER_UNIT_BYTES;

		assert_true(bytes <= sizeof(seen));
		if (!changes)
			ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL);
		if (memcmp(seen, header, bytes) != 0) {
			memcpy(seen, header, bytes);
			check_stacks();
			check_history();
			changes++;
		}
		assert_int_equal(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
	}
	assert_int_equal(status, 0);
	return changes;
}

static void a_young_ledger_reads_after_each_instruction(void **state)
{
	recorder.stacks.limit_bytes = ROOM_BYTES;
	assert_true(read_after_each_instruction(0, 12) > 400);
	assert_int_equal(((struct call_stack *)table_row(&snapshot, TABLE_STACKS, 0))->id, 0);
}

/* Its stacks take the place of others, and its epochs merge. */
static void a_full_ledger_reads_after_each_instruction(void **state)
{
	recorder.stacks.limit_bytes = ROOM_BYTES;
	write_stacks(0, 10);
	while (recorder.history.epoch_count < HISTORY_EPOCHS)
		recorder_enter_after(EPOCH_NS);
	assert_true(read_after_each_instruction(10, 5) > 200);
}

static _Atomic bool is_done;

static void *write_until_done(void *unused)
{
	for (uint64_t number = 0; !is_done; number++)
		write_stacks(10 + number, 1);
	return NULL;
}

static void a_ledger_reads_while_its_stacks_are_replaced(void **state)
{
	pthread_t writer;
	long changes = 0;

	recorder.stacks.limit_bytes = ROOM_BYTES;
	write_stacks(0, 10);
	assert_int_equal(pthread_create(&writer, NULL, write_until_done, NULL), 0);
	for (int64_t seen_ns = 0, readings = 0; readings < 300 || changes < 20; readings++) {
		check_stacks();
		changes += header->last_active_ns != seen_ns;
		seen_ns = header->last_active_ns;
	}
	is_done = true;
	pthread_join(writer, NULL);
}

static int start_with_stacks(void **state)
{
	start(state);
	write_stacks(0, STACKS);
	read_ledger();
	assert_int_equal(snapshot.warning_count, 0);
	assert_int_equal(snapshot.tables[TABLE_STACKS].count, STACKS);
	return 0;
}

static void assert_warns_of(const char *part)
{
	read_ledger();
	assert_int_equal(snapshot.warning_count, 1);
	assert_non_null(strstr(snapshot.warnings[0], part));
	assert_non_null(strstr(snapshot.warnings[0], "damaged"));
}

static struct stack *stack_numbered(uint64_t number)
{
	return ledger_at(recorder.ledger, recorder_stack(number).at);
}

/* This one has three blocks of frames. */
enum { DEEP_STACK = 2 };

static struct frame_block *first_block(void)
{
	return ledger_at(recorder.ledger, stack_numbered(DEEP_STACK)->frames);
}

static void assert_deep_stack_is_cut_to(size_t depth)
{
	assert_warns_of("call stacks");
	const struct stack_row *row = table_row(&snapshot, TABLE_STACKS, DEEP_STACK);

	assert_int_equal(snapshot.tables[TABLE_STACKS].count, STACKS);
	assert_int_equal(row->current_bytes, BLOCK_BYTES + DEEP_STACK);
	assert_int_equal(row->stack.depth, depth);
	assert_false(row->complete);
}

static void a_wild_link_cuts_a_stack(void **state)
{
	first_block()->next = UINT32_MAX;
	assert_deep_stack_is_cut_to(FRAMES_PER_BLOCK);
}

static void an_unknown_module_cuts_a_stack(void **state)
{
	first_block()->frames[3] = UINT64_MAX;
	assert_deep_stack_is_cut_to(3);
}

static void frames_in_a_circle_have_an_end(void **state)
{
	first_block()->next = stack_numbered(DEEP_STACK)->frames;
	stack_numbered(DEEP_STACK)->depth = UINT16_MAX;
	assert_deep_stack_is_cut_to(0);
}

static void stacks_in_a_circle_are_read_once(void **state)
{
	stack_numbered(10)->record.older = header->newest[RECORD_STACK];
	assert_warns_of("call stacks");
	assert_int_equal(snapshot.tables[TABLE_STACKS].count, STACKS - 10);
}

static void a_wild_count_of_stacks_is_refused(void **state)
{
	((struct record *)view_newest(&view, RECORD_STACK))->serial = UINT32_MAX;
	assert_warns_of("call stacks");
}

static void series_in_a_circle_are_read_once(void **state)
{
	struct record *newest = view_newest(&view, RECORD_SERIES);

	((struct record *)view_older(&view, newest))->older = header->newest[RECORD_SERIES];
	assert_warns_of("history");
}

static void a_lost_timeline_is_noticed(void **state)
{
	header->newest[RECORD_TIMELINE] = header->newest[RECORD_STACK];
	assert_warns_of("history");
}

static void an_epoch_that_runs_backwards_is_noticed(void **state)
{
	recorder.history.timeline->epochs[3].end_ns = 1;
	assert_warns_of("history");
	assert_true(recorder_series_length(&snapshot, 0) > 3);
}

static void a_series_is_cut_at_impossible_bounds(void **state)
{
	struct series_record *series =
		ledger_at(recorder.ledger, recorder.ledger->global_row->gauge.series);
	size_t length = recorder_series_length(&snapshot, 0);

	series->epochs[3].high_bytes = -5;
	assert_warns_of("history");
	assert_int_equal(recorder_series_length(&snapshot, 0), length - 4);
}

#define DAMAGE(test) cmocka_unit_test_setup(test, start_with_stacks)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_young_ledger_reads_after_each_instruction, start),
		cmocka_unit_test_setup(a_full_ledger_reads_after_each_instruction, start),
		cmocka_unit_test_setup(a_ledger_reads_while_its_stacks_are_replaced, start),
		DAMAGE(a_wild_link_cuts_a_stack),
		DAMAGE(an_unknown_module_cuts_a_stack),
		DAMAGE(frames_in_a_circle_have_an_end),
		DAMAGE(stacks_in_a_circle_are_read_once),
		DAMAGE(a_wild_count_of_stacks_is_refused),
		DAMAGE(series_in_a_circle_are_read_once),
		DAMAGE(a_lost_timeline_is_noticed),
		DAMAGE(an_epoch_that_runs_backwards_is_noticed),
		DAMAGE(a_series_is_cut_at_impossible_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
