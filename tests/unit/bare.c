#include "unit/bare.h"
#include "count/remote_free.h"
#include "count/thread.h"
#include "ledger/registry.h"
#include "report/reset.h"
#include "report/take.h"

static struct store store;

struct ledger *bare_ledger(int64_t precision_bytes)
{
	assert_true(store_create_private(&store, precision_bytes));
	store.ledger.account = registry_account(&store.ledger, "user", "host");
	return &store.ledger;
}

void bare_snapshot(struct snapshot *snapshot)
{
	snapshot_release(snapshot);
	assert_null(snapshot_take(snapshot, &store.ledger.view, REASON_API));
}

void bare_reset(void)
{
	struct arena scratch = { 0 };

	assert_null(reset_ledger(&store.ledger.view, &scratch));
	arena_release(&scratch);
}

struct bare_thread bare_start(const char *pool)
{
	ref name = registry_name(&store.ledger, NAME_POOL, pool);

	return (struct bare_thread){ .actor = { &store.ledger, thread_start(&store.ledger, name),
						name } };
}

struct thread *bare_record(const struct bare_thread *thread)
{
	return ledger_at(&store.ledger, thread->actor.thread);
}

static void close_fast_path(struct bare_thread *thread)
{
	if (thread->has_fast_path)
		fast_path_close(&thread->fast_path);
	thread->has_fast_path = false;
}

struct actor bare_enter(struct bare_thread *thread)
{
	close_fast_path(thread);
	if (thread->actor.thread && thread_catch_up(&store.ledger, bare_record(thread)))
		thread->event = 0;
	return thread->actor;
}

owner_id_t bare_alloc(struct bare_thread *thread, ref event, uint64_t bytes)
{
	if (thread->event == event && thread->has_fast_path &&
	    (fast_path_try_alloc(&thread->fast_path, one_block(bytes)) ||
	     fast_path_try_new_high(&thread->fast_path, one_block(bytes))))
		return thread->owner_id;
	close_fast_path(thread);
	if (thread->event == event && (count_try_alloc(thread->active, one_block(bytes)) ||
				       count_try_new_high(thread->active, one_block(bytes))))
		return thread->owner_id;
	thread->owner_id = count_alloc(bare_enter(thread), event, one_block(bytes));
	thread->event =
		!store.ledger.shares_level && count_find_active(thread->actor, thread->owner_id,
								&thread->active) ?
			event :
			0;
	thread->has_fast_path = thread->event && bytes % 2;
	if (thread->has_fast_path)
		fast_path_open(&thread->fast_path, &store.ledger, thread->active);
	return thread->owner_id;
}

void bare_free(struct bare_thread *thread, owner_id_t owner_id, uint64_t bytes)
{
	amount block = one_block(bytes);

	if (thread->has_fast_path && thread->owner_id == owner_id &&
	    fast_path_try_free(&thread->fast_path, block))
		return;
	close_fast_path(thread);
	if (thread->event && thread->owner_id == owner_id && count_try_free(thread->active, block))
		return;
	if (!thread->actor.thread ||
	    !remote_try_free(&store.ledger, bare_record(thread), owner_id, block))
		count_free(bare_enter(thread), owner_id, block);
}

void bare_exit(struct bare_thread *thread)
{
	close_fast_path(thread);
	thread_fold(&store.ledger, thread->actor.thread, true);
}
