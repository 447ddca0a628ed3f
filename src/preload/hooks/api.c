/* The library's side of heapledger.h. */
#include "count/thread.h"
#include "heapledger.h"
#include "ledger/registry.h"
#include "preload/backend/resolve.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/summary.h"
#include "preload/state/side_stack.h"
#include "preload/state/tls.h"
#include "preload/track/enter.h"
#include "preload/track/event.h"
#include "preload/track/slow_path.h"
#include "report/figures.h"
#include "report/reset.h"

static heapledger_event_t declare_event(const char *name, int is_global)
{
	struct actor actor;

	if (!name || !*name || !enter_ledger(&actor))
		return HEAPLEDGER_BY_MODULE;
	heapledger_event_t event = event_declare(process_peek(), name, is_global);

	tls_mark_outside();
	return event;
}

static heapledger_event_t use_event(heapledger_event_t event)
{
	heapledger_event_t previous = tls.named_event;

	tls.named_event = event_is_declared(event) ? event : HEAPLEDGER_BY_MODULE;
	if (tls.state->thread)
		cache_use_event(&tls.state->cache, tls.named_event);
	return previous;
}

static void set_pool(const char *pool)
{
	struct actor actor;

	if (!pool || !*pool || !enter_ledger(&actor))
		return;
	ref name = registry_name(actor.ledger, NAME_POOL, pool);

	if (actor.thread)
		thread_name_pool(actor.ledger, tls.state->thread, name);
	else
		tls.unrecorded_pool = name;
	tls_mark_outside();
}

static void set_account(const char *user, const char *host)
{
	struct actor actor;

	if (!enter_ledger(&actor))
		return;
	ref account = user || host ?
			      registry_account(actor.ledger, user ? user : "", host ? host : "") :
			      0;

	if (actor.thread && account != tls.state->thread->chosen_account)
		thread_choose_account(tls.state->thread, account);
	tls_mark_outside();
}

static void change_owner(void *block, bool claim)
{
	backend_ensure();
	struct header *header = block && !backend.ahead ? header_find(block) : NULL;

	if (header)
		slow_path_claim(header, claim);
}

static void claim(void *block)
{
	change_owner(block, true);
}

static void unclaim(void *block)
{
	change_owner(block, false);
}

/* A call that runs on the side stack. */
struct api_call {
	bool succeeded;
	ref thread;
	struct heapledger_usage *usage;
};

static int run_on_side_stack(side_stack_job_fn *job, void *context, const bool *succeeded)
{
	return enter_and_leave() && side_stack_run(process_peek(), job, context) && *succeeded ? 0 :
												 -1;
}

static void read_usage(struct process *process, struct arena *scratch, void *context)
{
	struct ledger *ledger = process_ledger(process);
	struct api_call *call = context;
	struct summary_row row;
	struct tally tally;

	if (tally_ledger(&tally, &ledger->view, false, scratch))
		return;
	if (call->thread)
		figures_of_thread_row(
			&tally, &tally.threads[tally_index(&tally, call->thread, RECORD_THREAD)],
			&row);
	else
		figures_of_shared_row(&tally, &tally.rows[ledger->global_row->record.serial], &row);
	*call->usage = (struct heapledger_usage){
		row.count_alloc,   row.count_free,    row.bytes_alloc,	    row.bytes_free,
		row.low_count,	   row.current_count, row.high_count,	    row.low_bytes,
		row.current_bytes, row.high_bytes,    row.high_bytes_error,
	};
	call->succeeded = true;
}

static int global_usage(struct heapledger_usage *usage)
{
	struct api_call call = { .usage = usage };

	return usage ? run_on_side_stack(read_usage, &call, &call.succeeded) : -1;
}

static int thread_usage(struct heapledger_usage *usage)
{
	if (!usage || !enter_and_leave() || !tls.state->thread)
		return -1;
	struct api_call call = { .usage = usage, .thread = tls.state->thread_at };

	return run_on_side_stack(read_usage, &call, &call.succeeded);
}

static int dump(void)
{
	enum stats_policy stats_policy = tls.is_forking ? STATS_SKIP : STATS_INSIST;

	return enter_and_leave() && summary_dump(process_peek(), REASON_API, stats_policy) ==
					    DUMP_DELIVERED ?
		       0 :
		       -1;
}

static void reset_on_side_stack(struct process *process, struct arena *scratch, void *context)
{
	((struct api_call *)context)->succeeded =
		!reset_ledger(&process_ledger(process)->view, scratch);
}

static int reset(void)
{
	struct api_call call = { 0 };

	return run_on_side_stack(reset_on_side_stack, &call, &call.succeeded);
}

struct profile_call {
	enum { SWITCH_OFF, SWITCH_ON, FLUSH } action;
	bool succeeded;
	char *message;
	size_t capacity;
};

static void do_profile(struct process *process, struct arena *scratch, void *context)
{
	struct profile_call *call = context;
	char text[NOTE_TEXT_BYTES];
	struct writer message = writer_fixed(text, sizeof(text));

	(void)scratch;
	lock_take(&process->profile_lock);
	call->succeeded = call->action == FLUSH ?
				  profile_flush(process, &message) :
				  profile_switch(process, call->action == SWITCH_ON, &message);
	lock_release(&process->profile_lock);
	if (call->message && call->capacity)
		writer_print(call->message, call->capacity, "%s", text);
}

static int run_profile(struct profile_call call)
{
	if (call.message && call.capacity)
		writer_print(call.message, call.capacity, "heapledger cannot run here");
	return run_on_side_stack(do_profile, &call, &call.succeeded);
}

static int switch_profile(int on, char *message, size_t capacity)
{
	return run_profile(
		(struct profile_call){ on ? SWITCH_ON : SWITCH_OFF, false, message, capacity });
}

static int flush_profile(char *message, size_t capacity)
{
	return run_profile((struct profile_call){ FLUSH, false, message, capacity });
}

EXPORT const struct heapledger_api heapledger_api_1 = {
	.size = sizeof(struct heapledger_api),
	.event = declare_event,
	.use_event = use_event,
	.set_pool = set_pool,
	.set_account = set_account,
	.claim = claim,
	.unclaim = unclaim,
	.thread_usage = thread_usage,
	.global_usage = global_usage,
	.dump = dump,
	.reset = reset,
	.profile_switch = switch_profile,
	.profile_flush = flush_profile,
};
