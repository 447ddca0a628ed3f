#include "preload/track/unloading.h"

#include "ledger/request.h"
#include "preload/unwind/rule_cache.h"

void unloading_watch(struct thread_state *state)
{
	struct thread_state *_Atomic *list = &state->process->threads_with_code;

	if (state->has_code)
		return;
	state->has_code = true;
	state->next_with_code = *list;
	while (!atomic_compare_exchange_weak(list, &state->next_with_code, state))
		;
}

void unloading_forget_code(void)
{
	struct process *process = process_peek();

	rule_cache_clear();
	if (!process)
		return;
	process->code_salt += UINT64_C(0x9e3779b97f4a7c15);
	for (struct thread_state *state = atomic_exchange(&process->threads_with_code, NULL), *next;
	     state; state = next) {
		next = state->next_with_code;
		state->has_code = false;
		request_slow_path(state->thread);
	}
}
