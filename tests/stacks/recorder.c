#include "recorder.h"

#include <string.h>

#include "count/create.h"
#include "ledger/registry.h"

struct bare_recorder recorder;

static int read_clock(clockid_t clock, struct timespec *now)
{
	bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
	int64_t ns = recorder.now_ns + (is_wall ? recorder.wall_offset_ns : 0);

	*now = (struct timespec){ ns / NS_PER_SECOND, ns % NS_PER_SECOND };
	return 0;
}

static void start_clock(void)
{
	recorder = (struct bare_recorder){ .now_ns = 1000 * NS_PER_SECOND,
					   .wall_offset_ns = 1800000000 * NS_PER_SECOND };
	os_read_clock = read_clock;
}

static void start_tables(struct ledger *ledger, uint32_t variance_unit)
{
	recorder.ledger = ledger;
	recorder.pool = registry_name(ledger, NAME_POOL, "main");
	recorder.event = registry_event(ledger, "memory/test", false);
	stacks_start(&recorder.stacks, ledger, &recorder.history, variance_unit);
}

void recorder_start(int64_t precision_bytes, uint32_t variance_unit)
{
	start_clock();
	start_tables(bare_ledger(precision_bytes), variance_unit);
}

static bool grow_in_place(struct ledger *ledger, size_t end_bytes)
{
	for (int i = 1; i < SEGMENTS; i++)
		ledger->view.origins[i] = ledger->view.origins[0];
	return true;
}

void recorder_start_in(void *memory)
{
	static struct ledger ledger;

	start_clock();
	assert_true(ledger_create(&ledger, memory, grow_in_place, 0));
	start_tables(&ledger, 0);
}

void recorder_enter_after(int64_t ns)
{
	recorder.now_ns += ns;
	history_note_activity(&recorder.history, recorder.ledger, recorder.now_ns);
}

enum { DEPTHS = 20 };

static size_t depth_of(uint64_t number)
{
	return 1 + number * 7 % DEPTHS;
}

struct stack_handle recorder_stack(uint64_t number)
{
	frame_t frames[DEPTHS];

	for (size_t i = 0; i < depth_of(number); i++)
		frames[i] = number * DEPTHS + i;
	return stack_index_find(&recorder.stacks, &(struct stack_key){ .pool = recorder.pool,
								       .event = recorder.event,
								       .frames = frames,
								       .depth = depth_of(number),
								       .is_complete = true });
}

uint64_t recorder_number_of(const struct call_stack *stack)
{
	assert_true(stack->depth > 0);
	return stack->frames[0]->offset / DEPTHS;
}

bool recorder_has_right_frames(const struct call_stack *stack)
{
	uint64_t number = recorder_number_of(stack);

	for (size_t i = 0; i < stack->depth; i++)
		if (stack->frames[i]->offset != number * DEPTHS + i)
			return false;
	return stack->depth == depth_of(number);
}

void recorder_change(struct stack_handle stack, int64_t bytes)
{
	if (bytes > 0)
		stacks_add(&recorder.stacks, stack, 0,
			   &(struct sample_weight){ { COUNT_UNIT, bytes }, 0 });
	else
		stacks_remove(&recorder.stacks, stack, 0,
			      &(struct sample_weight){ { COUNT_UNIT, -bytes }, 0 },
			      &(struct block_end){ 0 });
}

static bool is_same_series(const struct history_row *one, const struct history_row *other)
{
	return one->scope == other->scope && one->stack_id == other->stack_id &&
	       (!one->name || !strcmp(one->name, other->name));
}

size_t recorder_series_length(const struct snapshot *snapshot, size_t first)
{
	const struct history_row *rows = snapshot->tables[TABLE_HISTORY].rows;
	size_t end = first;

	for (; end < snapshot->tables[TABLE_HISTORY].count &&
	       is_same_series(&rows[first], &rows[end]);
	     end++) {
		assert_true(rows[end].start_ns < rows[end].end_ns);
		assert_true(0 <= rows[end].low_bytes &&
			    rows[end].low_bytes <= rows[end].high_bytes);
		if (end > first)
			assert_int_equal(rows[end].start_ns, rows[end - 1].end_ns);
	}
	return end - first;
}
