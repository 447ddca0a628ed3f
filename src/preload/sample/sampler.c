#include "preload/sample/sampler.h"

#include "preload/sample/period.h"

enum {
	/* A thread that slows down after a burst is seen again within the longer of these. */
	SHORT_COUNTDOWN_BYTES = 4 << 10,
	LONG_COUNTDOWN_BYTES = 16 << 10,
	/* In light mode, the address of a block of this size is needed to split RSS. */
	CERTAIN_BYTES = 1 << 20,
};

static bool takes_every_block(enum sampled what)
{
	return what == SAMPLED_HEADERS && config.options.stacks == STACKS_ALL;
}

static int64_t draw_distance(struct process *process, enum sampled what)
{
	unsigned shift = tls.samplers[what].period_shift = process->recorder.periods[what].shift;

	if (config.options.stacks == STACKS_OFF)
		return INT64_MAX / 2;
	return sample_draw_distance(&tls.random, period_bytes_of(shift));
}

/*
 * A forked child must not repeat its parent's draws, nor share the pending one with its siblings:
 * they would all sample the same block. A sample that is due now is still taken.
 */
static void draw_anew(struct process *process, enum sampled what)
{
	struct thread_sampler *own = &tls.samplers[what];

	if (!own->has_distance || (int64_t)own->countdown_bytes + own->further_bytes < 0)
		return;
	own->countdown_bytes = 0;
	own->last_key = 0;
	own->further_bytes = draw_distance(process, what);
}

void sampler_start(struct process *process)
{
	struct recorder *recorder = &process->recorder;
	struct ledger *ledger = process_ledger(process);

	tls.random += (uint64_t)process->pid << 32;
	for (enum sampled what = 0; what < SAMPLED_KINDS; what++) {
		period_start(process, what);
		draw_anew(process, what);
	}
	/*
	 * A sample's variance is about the square of the period, so variances are kept in a larger
	 * unit to keep their sum from overflowing.
	 */
	stacks_start(&recorder->stacks, ledger, &recorder->history,
		     takes_every_block(SAMPLED_HEADERS) ?
			     0 :
			     period_bytes_of(recorder->periods[SAMPLED_HEADERS].shift) / 16 + 1);
	ranges_start(&recorder->ranges, &recorder->stacks);
}

static void restart_countdown(struct thread_sampler *own, int64_t distance_bytes,
			      int64_t most_bytes)
{
	int64_t bytes = distance_bytes < most_bytes ? distance_bytes : most_bytes;

	/* Each block of such an arena needs a record, so each must end the countdown. */
	if (unlikely(tls.is_in_own_arena) && own == &tls.samplers[SAMPLED_HEADERS])
		bytes = 0;
	own->countdown_bytes = (uint64_t)bytes;
	own->further_bytes = distance_bytes - bytes;
	own->last_key = 0;
}

/* The slow path runs once in each tick of the coarse clock, and does whatever else is due. */
bool sampler_refills(enum sampled what)
{
	struct thread_sampler *own = &tls.samplers[what];
	const struct thread_state *state = tls.state;
	int64_t distance_bytes = (int64_t)own->countdown_bytes + own->further_bytes;

	if (distance_bytes < 0 || !state->thread || state->thread->force_slow_path ||
	    own->period_shift != state->process->recorder.periods[what].shift ||
	    takes_every_block(what) || (int64_t)own->countdown_bytes < -CERTAIN_BYTES / 2 ||
	    os_clock_ns(CLOCK_MONOTONIC_COARSE) != state->ledger->view.header->last_active_ns)
		return false;
	restart_countdown(own, distance_bytes, LONG_COUNTDOWN_BYTES);
	return true;
}

bool sampler_decide(struct process *process, struct sample_request *request)
{
	enum sampled what = request->what;
	struct thread_sampler *own = &tls.samplers[what];

	if (unlikely(!own->has_distance)) {
		own->has_distance = true;
		tls.random += (uint64_t)os_clock_ns(CLOCK_MONOTONIC) ^ (uintptr_t)own << 16;
		own->further_bytes = draw_distance(process, what);
	}
	if (takes_every_block(what)) {
		restart_countdown(own, LONG_COUNTDOWN_BYTES, 0);
		request->period_shift = PERIOD_OF_EVERY_BLOCK;
		return true;
	}
	int64_t distance_bytes = (int64_t)own->countdown_bytes + own->further_bytes;
	bool is_certain = what == SAMPLED_LIGHT && request->size >= CERTAIN_BYTES;
	bool is_due = distance_bytes < 0 || is_certain;

	request->period_shift = is_certain ? PERIOD_OF_EVERY_BLOCK : own->period_shift;
	period_adapt(process, what, 0);
	/* The exponential distribution is memoryless, so a distance may be redrawn at any time. */
	if (is_due || own->period_shift != process->recorder.periods[what].shift)
		distance_bytes = draw_distance(process, what);
	restart_countdown(own, distance_bytes, SHORT_COUNTDOWN_BYTES);
	return is_due;
}

void sampler_set_own_arena(bool is_in_own_arena)
{
	struct thread_sampler *own = &tls.samplers[SAMPLED_HEADERS];

	tls.is_in_own_arena = is_in_own_arena;
	if (is_in_own_arena)
		restart_countdown(own, (int64_t)own->countdown_bytes + own->further_bytes, 0);
}

struct sample_weight sampler_weight_of(struct process *process, const struct sample *sample)
{
	return sample_weight_of(sample->size, period_bytes_of(sample->period_shift),
				sample->is_object ?
					OBJECT_VARIANCE_UNIT :
					process_ledger(process)->view.header->variance_unit);
}

static struct size_power *size_power_of(struct process *process, uint64_t size)
{
	return &process_ledger(process)->extension->sizes[size ? 64 - __builtin_clzl(size) : 0];
}

static void add_objects(struct process *process, int64_t bytes)
{
	history_add_objects(&process->recorder.history, process_ledger(process), bytes);
}

struct sample *sampler_add(struct process *process, const struct sample_request *request,
			   struct stack_handle stack, unsigned stride_shift, int64_t start_ns)
{
	struct sample *sample = stack.at ? samples_new() : NULL;

	if (!sample) {
		ledger_mark_degraded(process_ledger(process), DEGRADED_SAMPLES);
		return NULL;
	}
	*sample = (struct sample){ .item = sample->item,
				   .size = request->size,
				   .period_shift = request->period_shift,
				   .stride_shift = stride_shift,
				   .is_object = request->what == SAMPLED_OBJECTS,
				   .is_in_own_arena = tls.is_in_own_arena,
				   .stack = stack,
				   .tag = process->tag_bias,
				   .key = samples_key_of(request->block) };
	struct sample_weight weight = sampler_weight_of(process, sample);

	stacks_add(&process->recorder.stacks, stack, request->stack.thread, &weight);
	if (sample->is_object) {
		add_objects(process, weight.estimate[BYTES]);
	} else {
		struct size_power *power = size_power_of(process, request->size);

		power->alloc_count += weight.estimate[COUNT] << stride_shift;
		power->current_count += weight.estimate[COUNT] << stride_shift;
	}
	sampler_note_last_block(request);
	sample->birth_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (start_ns)
		period_adapt(process, request->what, sample->birth_ns - start_ns + 1);
	return sample;
}

struct sample *sampler_take(struct process *process, const struct sample_request *request)
{
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);

	return sampler_add(process, request, call_stack_find(process, &request->stack), 0,
			   start_ns);
}

static void remove_sample(struct process *process, struct sample *sample, ref thread,
			  bool is_temporary)
{
	struct sample_weight weight = sampler_weight_of(process, sample);
	int64_t count = weight.estimate[COUNT] << sample->stride_shift;
	int64_t lifetime_ns = os_clock_ns(CLOCK_MONOTONIC) - sample->birth_ns;
	/* A seccomp filter may forbid the clock. */
	bool is_timed = sample->birth_ns && lifetime_ns >= 0;

	stacks_remove(&process->recorder.stacks, sample->stack, thread, &weight,
		      &(struct block_end){ .is_temporary = is_temporary,
					   .timed_count = is_timed ? count : 0,
					   .lifetime_ns = lifetime_ns });
	if (!sample->is_object)
		size_power_of(process, sample->size)->current_count -= count;
}

void sampler_move(struct process *process, struct sample *sample, struct stack_handle stack)
{
	struct sample_weight weight = sampler_weight_of(process, sample);

	if (!stack.at || sampler_is_inherited(process, sample->tag))
		return;
	remove_sample(process, sample, 0, false);
	sample->stack = stack;
	stacks_add(&process->recorder.stacks, stack, 0, &weight);
}

/* An inherited record is not reused, since that would copy the parent's page. */
void sampler_release(struct sample *sample, bool is_temporary)
{
	struct process *process = process_peek();

	if (!process)
		return;
	if (sampler_is_inherited(process, sample->tag)) {
		if (sample->is_in_own_arena)
			sample->key = 0;
		inheritance_free_sample(&process->recorder.inheritance, sample->tag, sample->stack,
					sampler_weight_of(process, sample).estimate);
		return;
	}
	bool was_outside = tls_mark_inside();

	if (was_outside)
		process_keep_history(process);
	if (sample->stack.at)
		remove_sample(process, sample, was_outside ? tls.state->thread_at : 0,
			      is_temporary);
	if (sample->is_object)
		add_objects(process, -sampler_weight_of(process, sample).estimate[BYTES]);
	samples_delete(sample);
	if (was_outside)
		tls_mark_outside();
}
