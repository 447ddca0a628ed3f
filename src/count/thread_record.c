#include "count/thread_record.h"

ref thread_record_take(struct ledger *ledger)
{
	ref at = 0;

	if (ledger->threads_live++ >= LIMIT_THREADS)
		ledger_mark_degraded(ledger, DEGRADED_THREADS);
	else if (!(at = ledger_take_spare(ledger, &ledger->spare_threads)))
		at = ledger_add_record(ledger, RECORD_THREAD);
	if (at)
		((struct thread *)ledger_at(ledger, at))->holds = 1;
	else
		ledger->threads_live--;
	return at;
}

bool thread_record_hold(struct thread *thread)
{
	for (uint32_t holds = thread->holds; holds;)
		if (atomic_compare_exchange_weak(&thread->holds, &holds, holds + 1))
			return true;
	return false;
}

void thread_record_release(struct ledger *ledger, ref thread_at)
{
	struct thread *thread = ledger_at(ledger, thread_at);

	if (--thread->holds)
		return;
	for (ref at = thread->thread_events, next; at; at = next) {
		struct thread_event *thread_event = ledger_at(ledger, at);

		next = thread_event->next;
		atomic_store_explicit(&thread_event->thread, 0, memory_order_relaxed);
		ledger_give_spare(ledger, &ledger->spare_thread_events, at);
	}
	ledger_give_spare(ledger, &ledger->spare_threads, thread_at);
	ledger->threads_live--;
}
