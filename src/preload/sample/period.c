#include "preload/sample/period.h"

#include "preload/sample/samples.h"
#include "preload/state/config.h"

enum {
	MIN_SHIFT = 12,
	MAX_SHIFT = 20,
	/* It doubles when sampling has taken more than 1/200 of the time, plus the allowance. */
	TIME_SHARE_DIVISOR = 200,
	/* An interpreter makes and drops many objects for each one that it leaks. */
	OBJECT_TIME_SHARE_DIVISOR = 100,
	ALLOWANCE_NS = 100000,
	/* A sample that seems to take longer than this was preempted. */
	LONGEST_SAMPLE_NS = 20000,
	/* The part of a sample's cost that is not timed: its free, and the fast path's restart. */
	UNTIMED_NS = 250,
	/* It also doubles with each so many samples by address, which would clog their filter. */
	SAMPLES_PER_DOUBLING = 2048,
};

uint64_t period_bytes_of(unsigned shift)
{
	return sample_period_bytes(shift, (uint64_t)config.options.stacks_period_bytes);
}

static void set_shift(struct process *process, enum sampled what, unsigned shift)
{
	process->recorder.periods[what].shift = shift;
	if (what == SAMPLED_LIGHT)
		counter_raise(&process_ledger(process)->extension->longest_period_bytes,
			      (int64_t)period_bytes_of(shift));
}

void period_start(struct process *process, enum sampled what)
{
	process->recorder.periods[what].window_start_ns =
		process_ledger(process)->view.header->open_epoch_ns;
	set_shift(process, what,
		  config.options.stacks == STACKS_BY_PERIOD ? PERIOD_OF_OPTION : MIN_SHIFT);
}

static unsigned least_shift(enum sampled what)
{
	unsigned shift =
		MIN_SHIFT + (what == SAMPLED_HEADERS ? 0 : samples_count() / SAMPLES_PER_DOUBLING);

	return shift < MAX_SHIFT ? shift : MAX_SHIFT;
}

void period_adapt(struct process *process, enum sampled what, int64_t cost_ns)
{
	struct period *period = &process->recorder.periods[what];
	int64_t now_ns = process_ledger(process)->view.header->last_active_ns;
	int64_t window_ns = now_ns - period->window_start_ns;
	int64_t allowed_ns = window_ns / (what == SAMPLED_OBJECTS ? OBJECT_TIME_SHARE_DIVISOR :
								    TIME_SHARE_DIVISOR);
	const unsigned before = period->shift;
	unsigned shift = before;

	if (shift == PERIOD_OF_OPTION)
		return;
	if (cost_ns)
		period->spent_ns +=
			UNTIMED_NS + (cost_ns < LONGEST_SAMPLE_NS ? cost_ns : LONGEST_SAMPLE_NS);
	if (period->spent_ns > allowed_ns + ALLOWANCE_NS || shift < least_shift(what)) {
		shift += shift < MAX_SHIFT;
	} else if (window_ns >= EPOCH_NS) {
		int64_t spent_ns = period->spent_ns + LONGEST_SAMPLE_NS / 4;

		/* Each halving doubles the cost, and the last must leave room to spare. */
		for (; shift > least_shift(what) && 3 * spent_ns < allowed_ns; spent_ns *= 2)
			shift--;
	} else {
		return;
	}
	if (shift > before)
		stacks_note_period(&process->recorder.stacks, period_bytes_of(shift));
	set_shift(process, what, shift);
	period->window_start_ns = now_ns;
	period->spent_ns = 0;
}
