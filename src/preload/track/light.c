#include "preload/track/light.h"

#include "preload/track/enter.h"
#include "preload/track/event.h"
#include "preload/track/mappings.h"
#include "preload/track/slow_path.h"

/* A bucket counts whole blocks, so the weight is rounded up or down at random. */
static amount blocks_of(const struct sample *sample, struct sample_weight weight)
{
	int64_t chance = (int64_t)(hash_add(sample->key, (uint64_t)sample->birth_ns) % COUNT_UNIT);

	return (amount){ (weight.estimate[COUNT] + chance) / COUNT_UNIT, weight.estimate[BYTES] };
}

static void add_variance(struct ledger *ledger, owner_id_t owner_id, int64_t variance)
{
	((struct bucket *)ledger_at(ledger, owner_id_bucket(owner_id)))->variance += variance;
	counter_raise(&ledger->extension->high_variance,
		      atomic_fetch_add(&ledger->extension->variance, variance) + variance);
}

static owner_id_t count_sample(struct actor actor, ref event, struct sample *sample)
{
	struct sample_weight weight = sampler_weight_of(process_peek(), sample);
	owner_id_t owner_id = count_alloc(actor, event, blocks_of(sample, weight));

	add_variance(actor.ledger, owner_id, weight.variance);
	actor.ledger->extension->samples_taken++;
	sample->tag += owner_id;
	return owner_id;
}

void light_end_countdown(enum sampled what, const void *block, size_t size,
			 uintptr_t return_address)
{
	struct sample_request request = { .what = what, .block = block, .size = size };
	struct sample *sample = NULL;
	owner_id_t owner_id = 0;
	struct actor actor;

	if (sampler_refills(what))
		return;
	/* A sample at this address is of a block whose free has escaped us. */
	light_note_free(block);
	if (!enter_ledger(&actor)) {
		sampler_take_back(what, size);
		return;
	}
	if (sampler_decide(process_peek(), &request) && block &&
	    !actor.ledger->extension->detach_ns) {
		request.stack = (struct stack_request){
			tls_pool_of(actor), event_of_call(process_peek(), return_address),
			what == SAMPLED_OBJECTS ? STACK_OF_OBJECT : STACK_OF_HEAP,
			.site.return_address = return_address
		};
		sample = sampler_take(process_peek(), &request);
	}
	if (sample && !sample->is_object)
		owner_id = count_sample(actor, request.stack.event, sample);
	/* An interpreter's allocator is no place to run the backend's statistics or a dump. */
	slow_path_leave(actor, owner_id_bucket(owner_id),
			what == SAMPLED_LIGHT && slow_path_may_serve_requests(return_address));
	light_put_back((struct leaving){ sample, false });
}

static bool has_range(const struct sample *sample)
{
	return !sample->is_object && sample->size >= LARGE_BLOCK_BYTES;
}

struct leaving light_take_out(const void *block)
{
	struct sample *sample = samples_may_hold(block) ? samples_remove(block) : NULL;

	if (!sample)
		return (struct leaving){ 0 };
	if (has_range(sample))
		mappings_remove_range_of_block(block, sample->size);
	return (struct leaving){
		sample,
		sampler_ends_temporary(sample->is_object ? SAMPLED_OBJECTS : SAMPLED_LIGHT, block)
	};
}

void light_put_back(struct leaving leaving)
{
	struct sample *sample = leaving.sample;

	if (!sample)
		return;
	if (!samples_insert(sample)) {
		light_release(leaving);
		if (process_peek())
			ledger_mark_degraded(process_ledger(process_peek()), DEGRADED_SAMPLES);
	} else if (has_range(sample)) {
		mappings_add_block((const void *)~sample->key, 0, sample->size);
	}
}

void light_release(struct leaving leaving)
{
	struct sample *sample = leaving.sample;

	/* This may be the first call of a forked child. */
	if (!sample || (!process_peek() && !enter_and_leave()))
		return;
	struct process *process = process_peek();
	struct sample_weight weight = sampler_weight_of(process, sample);
	amount blocks = blocks_of(sample, weight);
	uint64_t tag = sample->tag;
	bool is_object = sample->is_object;

	sampler_release(sample, leaving.is_temporary);
	if (is_object)
		return;
	if (tag_owner_id(process->tag_bias, tag))
		add_variance(process_ledger(process), tag - process->tag_bias, -weight.variance);
	slow_path_free(tag | TAG_SPECIAL, blocks);
}

void light_release_all(void)
{
	const struct sample *sample;

	for (uint32_t item = 1; (sample = samples_at(item)); item++)
		if (sample->key)
			light_note_free((const void *)~sample->key);
}
