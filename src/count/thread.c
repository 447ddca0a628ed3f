#include "count/thread.h"

#include "count/bucket.h"
#include "count/meter.h"
#include "count/peak.h"
#include "count/remote_free.h"
#include "count/thread_record.h"
#include "count/watermark.h"
#include "ledger/index.h"
#include "ledger/registry.h"
#include "ledger/request.h"

ref thread_start(struct ledger *ledger, ref pool)
{
	struct ledger_header *header = ledger->view.header;
	int64_t id = ++header->threads_started;
	ref at = thread_record_take(ledger);

	if (id > 1 && ledger->notes_each_peak && !ledger->shares_level)
		ledger->notes_each_peak = false;
	if (!at)
		return 0;
	struct thread *thread = ledger_at(ledger, at);

	meter_clear(&thread->total);
	thread->pool = thread->account = thread->chosen_account = 0;
	thread->thread_events = thread->buckets = 0;
	atomic_store_explicit(&thread->index, 0, memory_order_relaxed);
	atomic_store_explicit(&thread->os_id, 0, memory_order_relaxed);
	atomic_store_explicit(&thread->stack_top, 0, memory_order_relaxed);
	atomic_store_explicit(&thread->reset_epoch, header->reset_epoch, memory_order_relaxed);
	thread_name_pool(ledger, thread, pool);
	atomic_store_explicit(&thread->id, id, memory_order_release);
	return at;
}

void thread_name_pool(struct ledger *ledger, struct thread *thread, ref pool)
{
	/* A pool is listed even if its threads never allocate. */
	registry_row(ledger, SCOPE_POOL, pool, 0);
	atomic_store_explicit(&thread->named_pool, pool, memory_order_relaxed);
	request_slow_path(thread);
}

void thread_set_name(struct thread *thread, const char *name)
{
	for (int i = 0; i < THREAD_NAME_BYTES; i++) {
		char next = (char)(*name && i < THREAD_NAME_BYTES - 1 ? *name++ : 0);

		atomic_store_explicit(&thread->name[i], next, memory_order_relaxed);
	}
}

void thread_choose_account(struct thread *thread, ref account)
{
	thread->chosen_account = account;
	request_slow_path(thread);
}

static void leave_routes(struct ledger *ledger, struct thread *thread)
{
	meter_close(ledger, &thread->total);
	while (thread->active_events) {
		struct thread_event *thread_event = ledger_at(ledger, thread->active_events);

		meter_close(ledger, &thread_event->meter);
		thread_event->bucket = 0;
		thread->active_events = thread_event->next_active;
	}
}

void thread_expect_second(struct ledger *ledger, struct thread *thread)
{
	leave_routes(ledger, thread);
	if (ledger->at_second_thread == SHARES_LEVEL)
		peak_share_level(ledger);
	else
		rows_end_windows(ledger);
	ledger->at_second_thread = CHANGES_NOTHING;
}

static void apply_reset(struct ledger *ledger, struct thread *thread, uint32_t epoch)
{
	meter_reset(&thread->total);
	peak_restart(ledger, meter_unused(&thread->total)[BYTES]);
	for (ref at = thread->thread_events; at;) {
		struct thread_event *thread_event = ledger_at(ledger, at);

		meter_reset(&thread_event->meter);
		at = thread_event->next;
	}
	atomic_store_explicit(&thread->reset_epoch, epoch, memory_order_release);
}

bool thread_catch_up(struct ledger *ledger, struct thread *thread)
{
	/* Cleared before anything is read, so that no later change goes unnoticed. */
	if (!thread->force_slow_path || !atomic_exchange(&thread->force_slow_path, 0))
		return false;
	uint32_t epoch = ledger->view.header->reset_epoch;
	ref pool = thread->named_pool;
	ref account = thread->chosen_account ? thread->chosen_account : ledger->account;

	if (epoch != thread->reset_epoch)
		apply_reset(ledger, thread, epoch);
	if (pool != thread->pool)
		remote_close(ledger, thread);
	if (pool != thread->pool || account != thread->account)
		leave_routes(ledger, thread);
	thread->pool = pool;
	thread->account = account;
	return true;
}

static struct index_key thread_event_key(ref event)
{
	return (struct index_key){ .kind = RECORD_THREAD_EVENT,
				   .words = { [THREAD_EVENT_NAME] = event } };
}

static ref find_or_add_thread_event(struct ledger *ledger, ref thread_at, ref event)
{
	struct thread *thread = ledger_at(ledger, thread_at);
	struct index_key key = thread_event_key(event);
	ref at = index_find(ledger, &thread->index, &key);

	if (at)
		return at;
	at = ledger_take_spare(ledger, &ledger->spare_thread_events);
	if (!at && !(at = ledger_add_record(ledger, RECORD_THREAD_EVENT)))
		return 0;
	struct thread_event *thread_event = ledger_at(ledger, at);

	meter_clear(&thread_event->meter);
	index_set_key(&thread_event->record, &key);
	index_insert(ledger, &thread->index, &key, at);
	thread_event->next = thread->thread_events;
	thread->thread_events = at;
	atomic_store_explicit(&thread_event->thread, thread_at, memory_order_release);
	return at;
}

static ref find_or_add_bucket(struct ledger *ledger, struct thread *thread, ref thread_event,
			      ref event)
{
	ref route =
		thread->account ? registry_route(ledger, thread->pool, thread->account, event) : 0;
	struct index_key key = { .kind = RECORD_BUCKET, .words = { [BUCKET_ROUTE] = route } };
	ref at = index_find(ledger, &thread->index, &key);

	if (at || !route)
		return at;
	at = bucket_acquire(ledger, route, thread_event);
	if (at) {
		index_insert(ledger, &thread->index, &key, at);
		((struct bucket *)ledger_at(ledger, at))->next = thread->buckets;
		thread->buckets = at;
	}
	return at;
}

ref thread_bucket(struct ledger *ledger, ref thread, ref event)
{
	ref thread_event_at = find_or_add_thread_event(ledger, thread, event);

	if (!thread_event_at)
		return 0;
	struct thread_event *thread_event = ledger_at(ledger, thread_event_at);

	struct thread *owner = ledger_at(ledger, thread);

	if (thread_event->bucket)
		return thread_event->bucket;
	thread_event->bucket = find_or_add_bucket(ledger, owner, thread_event_at, event);
	if (thread_event->bucket) {
		thread_event->next_active = owner->active_events;
		owner->active_events = thread_event_at;
	}
	return thread_event->bucket;
}

void thread_close_meters(struct ledger *ledger, struct thread *thread, ref event)
{
	struct index_key key = thread_event_key(event);
	ref thread_event = index_find(ledger, &thread->index, &key);

	meter_close(ledger, &thread->total);
	if (thread_event)
		meter_close(ledger,
			    &((struct thread_event *)ledger_at(ledger, thread_event))->meter);
}

void thread_fold(struct ledger *ledger, ref thread_at, bool ran)
{
	struct thread *thread = ledger_at(ledger, thread_at);

	thread_catch_up(ledger, thread);
	remote_close(ledger, thread);
	leave_routes(ledger, thread);
	atomic_store_explicit(&thread->id, 0, memory_order_release);
	for (ref at = thread->buckets, next; at; at = next) {
		next = ((struct bucket *)ledger_at(ledger, at))->next;
		thread->holds++;
		ledger_touch(ledger, at, sizeof(struct bucket));
		bucket_close(ledger, at);
	}
	if (ran)
		counter_add(&((struct name *)ledger_at(ledger, thread->pool))->threads_exited, 1);
	thread_record_release(ledger, thread_at);
}
