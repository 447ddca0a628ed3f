#include "preload/sample/sampler.h"

#include "preload/sample/call_stack.h"
#include "preload/sample/inherit.h"
#include "preload/state/config.h"

enum {
	/*
	 * The period is the mean number of bytes between samples. With STACKS_AUTO it adapts, and
	 * is a power of two from 4 KiB to 1 MiB.
	 */
	MIN_PERIOD_SHIFT = 12,
	MAX_PERIOD_SHIFT = 20,
	/* It doubles when sampling has taken more than 1/200 of the time, plus the allowance. */
	TIME_SHARE_DIVISOR = 200,
	ALLOWANCE_NS = 100000,
	/* A sample that seems to take longer than this was preempted. */
	LONGEST_SAMPLE_NS = 20000,
	/* The part of a sample's cost that is not timed: its free, and the fast path's restart. */
	UNTIMED_NS = 250,

	MIN_COUNTDOWN_BYTES = 4 << 10,
	MAX_COUNTDOWN_BYTES = 512 << 10,
	SAMPLE_CHUNK_BYTES = 256 << 10,
};

static uint64_t period_bytes_of(unsigned shift)
{
	if (shift)
		return UINT64_C(1) << shift;
	return config.options.stacks == STACKS_BY_PERIOD ? config.options.stacks_period_bytes : 0;
}

static int64_t draw_distance(struct thread_sampler *own, const struct recorder *recorder)
{
	own->period_shift = recorder->period_shift;
	if (config.options.stacks == STACKS_OFF)
		return INT64_MAX / 2;
	return sample_draw_distance(&own->random, period_bytes_of(own->period_shift));
}

/*
 * A forked child must not repeat its parent's draws, nor share the pending one with its siblings:
 * they would all sample the same block. A sample that is due now is still taken.
 */
static void draw_anew(struct thread_sampler *own, const struct process *process)
{
	own->random += (uint64_t)process->pid << 32;
	if (!own->countdown_limit_bytes || own->countdown_bytes + own->further_bytes < 0)
		return;
	own->countdown_bytes = 0;
	own->further_bytes = draw_distance(own, &process->recorder);
}

void sampler_start(struct process *process)
{
	struct recorder *recorder = &process->recorder;
	enum stacks_mode mode = config.options.stacks;

	recorder->period_shift = mode == STACKS_AUTO ? MIN_PERIOD_SHIFT : 0;
	recorder->window_start_ns = process_ledger(process)->view.header->open_epoch_ns;
	/*
	 * A sample's variance is about the square of the period, so variances are kept in a larger
	 * unit to keep their sum from overflowing.
	 */
	stacks_start(&recorder->stacks, process_ledger(process), &recorder->history,
		     mode == STACKS_ALL ? 0 : period_bytes_of(recorder->period_shift) / 16 + 1);
	draw_anew(&tls.sampler, process);
}

/* Under the recorder lock. */
static void adapt_period(struct recorder *recorder, int64_t now_ns, int64_t cost_ns)
{
	int64_t window_ns = now_ns - recorder->window_start_ns;
	int64_t allowed_ns = window_ns / TIME_SHARE_DIVISOR;
	unsigned shift = recorder->period_shift;

	recorder->spent_ns += cost_ns;
	if (recorder->spent_ns > allowed_ns + ALLOWANCE_NS) {
		shift += shift < MAX_PERIOD_SHIFT;
	} else if (window_ns >= EPOCH_NS) {
		int64_t spent_ns = recorder->spent_ns + LONGEST_SAMPLE_NS / 4;

		/* Each halving doubles the cost, and the last must leave room to spare. */
		for (; shift > MIN_PERIOD_SHIFT && 3 * spent_ns < allowed_ns; spent_ns *= 2)
			shift--;
	} else {
		return;
	}
	if (shift > recorder->period_shift)
		stacks_note_period(&recorder->stacks, period_bytes_of(shift));
	recorder->period_shift = shift;
	recorder->window_start_ns = now_ns;
	recorder->spent_ns = 0;
}

static struct sample_weight weight_of(const struct process *process, const struct sample *sample)
{
	return sample_weight_of(sample->size, period_bytes_of(sample->period_shift),
				process->store.ledger.view.header->variance_unit);
}

/* Under the recorder lock. */
static void remove_sample(struct process *process, struct sample *sample)
{
	struct recorder *recorder = &process->recorder;

	stacks_remove(&recorder->stacks, sample->stack, STACK_OF_HEAP, weight_of(process, sample));
	sample->next = recorder->spare_samples;
	recorder->spare_samples = sample;
}

/* Under the recorder lock. */
static void remove_released_samples(struct process *process)
{
	struct sample *_Atomic *list = &process->recorder.released_samples;

	for (struct sample *sample = *list ? atomic_exchange(list, NULL) : NULL, *next; sample;
	     sample = next) {
		next = sample->next;
		remove_sample(process, sample);
	}
}

/* Under the recorder lock. Returns NULL if there is no memory. */
static struct sample *new_sample(struct recorder *recorder)
{
	struct sample *sample = recorder->spare_samples;

	if (sample) {
		recorder->spare_samples = sample->next;
		return sample;
	}
	if (!recorder->fresh_sample_count) {
		recorder->fresh_samples = os_map(SAMPLE_CHUNK_BYTES);
		if (!recorder->fresh_samples)
			return NULL;
		recorder->fresh_sample_count = SAMPLE_CHUNK_BYTES / sizeof(*sample);
	}
	recorder->fresh_sample_count--;
	return recorder->fresh_samples++;
}

static ALWAYS_INLINE struct sample *take_sample(struct actor actor, ref event, uint64_t size,
						uintptr_t return_address)
{
	struct process *process = process_peek();
	struct recorder *recorder = &process->recorder;
	bool adapts = config.options.stacks == STACKS_AUTO;
	int64_t start_ns = adapts ? os_clock_ns(CLOCK_MONOTONIC) : 0;
	struct stack_key key = { .pool = tls_pool_of(actor),
				 .event = event,
				 .kind = STACK_OF_HEAP };
	struct stack_handle stack;

	if (!call_stack_capture(process, key, return_address, &stack)) {
		ledger_mark_degraded(actor.ledger, DEGRADED_SAMPLES);
		return NULL;
	}
	struct sample *sample = stack.at ? new_sample(recorder) : NULL;

	remove_released_samples(process);
	if (sample) {
		*sample = (struct sample){ size, tls.sampler.period_shift, stack, NULL };
		stacks_add(&recorder->stacks, stack, STACK_OF_HEAP, weight_of(process, sample));
	} else {
		ledger_mark_degraded(actor.ledger, DEGRADED_SAMPLES);
	}
	if (adapts) {
		int64_t cost_ns = os_clock_ns(CLOCK_MONOTONIC) - start_ns;

		adapt_period(recorder, actor.ledger->view.header->last_active_ns,
			     UNTIMED_NS +
				     (cost_ns < LONGEST_SAMPLE_NS ? cost_ns : LONGEST_SAMPLE_NS));
	}
	lock_release(&recorder->lock);
	return sample;
}

/*
 * The countdown may end before the next sample is due, so that the thread reaches the slow path in
 * each epoch. Its limit doubles for a thread that uses it up quickly, and drops for a slow one.
 */
static void restart_countdown(struct thread_sampler *own, int64_t distance_bytes, int64_t now_ns)
{
	if (now_ns - own->last_call_ns >= EPOCH_NS)
		own->countdown_limit_bytes = MIN_COUNTDOWN_BYTES;
	else if (now_ns == own->last_call_ns && own->countdown_limit_bytes < MAX_COUNTDOWN_BYTES)
		own->countdown_limit_bytes *= 2;
	own->last_call_ns = now_ns;
	own->countdown_bytes = distance_bytes < own->countdown_limit_bytes ?
				       distance_bytes :
				       own->countdown_limit_bytes;
	own->further_bytes = distance_bytes - own->countdown_bytes;
}

/*
 * take_sample adapts the period, but a long period may yield no samples, so it is also done here.
 */
static void adapt_if_quiet(struct recorder *recorder, int64_t now_ns)
{
	if (recorder->period_shift <= MIN_PERIOD_SHIFT ||
	    now_ns - recorder->window_start_ns < EPOCH_NS || !lock_try(&recorder->lock))
		return;
	adapt_period(recorder, now_ns, 0);
	lock_release(&recorder->lock);
}

struct sample *sampler_consider(struct actor actor, ref event, uint64_t size,
				uintptr_t return_address)
{
	struct thread_sampler *own = &tls.sampler;
	struct recorder *recorder = &process_peek()->recorder;
	int64_t now_ns = actor.ledger->view.header->last_active_ns;
	bool samples_all = config.options.stacks == STACKS_ALL;

	if (!own->countdown_limit_bytes && !samples_all) {
		own->countdown_limit_bytes = MIN_COUNTDOWN_BYTES;
		own->random += (uint64_t)os_clock_ns(CLOCK_MONOTONIC) ^ (uintptr_t)own << 16;
		own->further_bytes = draw_distance(own, recorder);
	}
	int64_t distance_bytes = own->countdown_bytes + own->further_bytes;
	bool is_due = samples_all || distance_bytes < 0;
	struct sample *sample = is_due ? take_sample(actor, event, size, return_address) : NULL;

	if (samples_all) {
		own->countdown_bytes = 0;
		return sample;
	}
	adapt_if_quiet(recorder, now_ns);
	/* The exponential distribution is memoryless, so a distance may be redrawn at any time. */
	if (is_due || own->period_shift != recorder->period_shift)
		distance_bytes = draw_distance(own, recorder);
	restart_countdown(own, distance_bytes, now_ns);
	return sample;
}

/*
 * Under the recorder lock. The struct sample is not reused, since that would copy the parent's
 * page.
 */
static void remove_inherited(struct process *process, const struct header *header)
{
	const struct sample *sample = header_sample(header);

	inherit_note_sample_free(process, header->tag, sample->stack,
				 weight_of(process, sample).estimate[BYTES]);
}

/* The caller is in MODE_COUNTING. Returns false if the lock is stuck. */
static bool remove_now(struct process *process, const struct header *header, bool is_inherited)
{
	process_keep_history(process);
	if (!recorder_lock(&process->recorder))
		return false;
	if (is_inherited)
		remove_inherited(process, header);
	else
		remove_sample(process, header_sample(header));
	remove_released_samples(process);
	lock_release(&process->recorder.lock);
	return true;
}

void sampler_release(const struct header *header)
{
	struct process *process = process_peek();
	struct sample *sample = header_sample(header);
	bool is_removed = false;

	if (!process)
		return;
	bool is_inherited = !tag_owner_id(process->tag_bias, header->tag);

	if (tls_mark_inside()) {
		is_removed = remove_now(process, header, is_inherited);
		tls_mark_outside();
	}
	if (is_removed || is_inherited)
		return;
	sample->next = process->recorder.released_samples;
	while (!atomic_compare_exchange_weak(&process->recorder.released_samples, &sample->next,
					     sample))
		;
}
