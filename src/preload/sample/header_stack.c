#include "preload/sample/header_stack.h"

static uint64_t header_bits_of(const struct sample *sample, uint64_t size)
{
	return sample ? SIZE_IS_SAMPLE | (uintptr_t)sample : size;
}

uint64_t header_stack_record_alone(const void *block, uint64_t size)
{
	struct sample *sample = process_peek() ? samples_new() : NULL;

	if (!sample)
		return size;
	*sample = (struct sample){ .item = sample->item,
				   .size = size,
				   .is_in_own_arena = true,
				   .tag = process_peek()->tag_bias,
				   .key = samples_key_of(block) };
	return header_bits_of(sample, size);
}

uint64_t header_stack_take(struct process *process, const struct sample_request *request)
{
	if (request->period_shift != PERIOD_OF_EVERY_BLOCK)
		return header_bits_of(sampler_take(process, request), request->size);
	uint64_t bits = request->stack.thread && !tls.is_in_own_arena ?
				header_stack_try_add(tls.state, request) :
				0;

	if (bits)
		return bits;
	struct stack_handle handle = call_stack_find(process, &request->stack);

	if (unlikely(!handle.at || tls.is_in_own_arena || !header_can_hold(request->size, handle)))
		return header_bits_of(sampler_add(process, request, handle, 0, 0), request->size);
	const struct stack *stack = ledger_at(process_ledger(process), handle.at);
	bool needs_record = header_stack_needs_record(stack);

	header_stack_draw_again();
	if (needs_record)
		return header_bits_of(
			sampler_add(process, request, handle, header_stack_stride_shift(stack), 0),
			request->size);
	stacks_add(&process->recorder.stacks, handle, request->stack.thread,
		   &(struct sample_weight){ { COUNT_UNIT, (int64_t)request->size }, 0 });
	sampler_note_last_block(request);
	return header_pack_handle(request->size, handle);
}

void header_stack_release(const struct header *header, bool is_temporary)
{
	struct process *process = process_peek();
	struct sample_weight weight = { { COUNT_UNIT, (int64_t)header_short_size(header) }, 0 };

	if (!(header->size & SIZE_HAS_HANDLE)) {
		sampler_release(header_sample(header), is_temporary);
	} else if (process && sampler_is_inherited(process, header->tag)) {
		inheritance_free_sample(&process->recorder.inheritance, header->tag,
					header_handle(header), weight.estimate);
	} else if (process) {
		bool was_outside = tls_mark_inside();
		ref thread = was_outside ? tls.state->thread_at : 0;

		if (!thread || !header_stack_try_remove(tls.state, header, is_temporary))
			stacks_remove(&process->recorder.stacks, header_handle(header), thread,
				      &weight, &(struct block_end){ .is_temporary = is_temporary });
		if (was_outside)
			tls_mark_outside();
	}
}
