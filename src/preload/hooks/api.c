/* The library's side of heapledger.h. */
#include "heapledger.h"
#include "ledger/registry.h"
#include "count/thread.h"
#include "preload/backend/resolve.h"
#include "preload/state/tls.h"
#include "preload/dump/summary.h"
#include "preload/track/event.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/state/side_stack.h"
#include "preload/track/slow_path.h"
#include "report/figures.h"
#include "report/reset.h"

static heapledger_event_t declare_event(const char *name, int is_global)
{
	struct actor actor;

	if (!name || !*name || !caller_enter(&actor))
		return HEAPLEDGER_BY_MODULE;
	heapledger_event_t event = event_declare(process_peek(), name, is_global);

	caller_leave();
	return event;
}

static heapledger_event_t use_event(heapledger_event_t event)
{
	heapledger_event_t previous = caller.named_event;

	caller.named_event = event_is_declared(event) ? event : HEAPLEDGER_BY_MODULE;
	if (caller.local->thread)
		sites_use_event(&caller.local->sites, caller.named_event);
	return previous;
}

static void set_pool(const char *pool)
{
	struct actor actor;

	if (!pool || !*pool || !caller_enter(&actor))
		return;
	ref name = registry_name(actor.ledger, NAME_POOL, pool);

	if (actor.thread)
		thread_name_pool(actor.ledger, caller.local->thread, name);
	else
		caller.unrecorded_pool = name;
	caller_leave();
}

static void set_account(const char *user, const char *host)
{
	struct actor actor;

	if (!caller_enter(&actor))
		return;
	ref account = user || host ?
			      registry_account(actor.ledger, user ? user : "", host ? host : "") :
			      0;

	if (actor.thread && account != caller.local->thread->chosen_account)
		thread_choose_account(caller.local->thread, account);
	caller_leave();
}

static void change_owner(void *block, bool claim)
{
	backend_ensure();
	struct header *header = block && !backend.ahead ? block_header(block) : NULL;

	if (header)
		track_claim(header, claim);
}

static void claim(void *block)
{
	change_owner(block, true);
}

static void unclaim(void *block)
{
	change_owner(block, false);
}

/* A call that runs in a shelter. */
struct errand {
	bool succeeded;
	ref thread;
	struct heapledger_usage *usage;
};

static int run_errand(shelter_job_fn *job, void *context, const bool *succeeded)
{
	return caller_prepare() && shelter_run(process_peek(), job, context) && *succeeded ? 0 : -1;
}

static void read_usage(struct process *process, struct arena *scratch, void *context)
{
	struct ledger *ledger = process_ledger(process);
	struct errand *errand = context;
	struct summary_row row;
	struct tally tally;

	if (tally_ledger(&tally, &ledger->view, scratch))
		return;
	if (errand->thread)
		figures_of_thread_row(
			&tally, &tally.threads[tally_index(&tally, errand->thread, RECORD_THREAD)],
			&row);
	else
		figures_of_shared_row(&tally, &tally.rows[ledger->global_row->record.serial], &row);
	*errand->usage = (struct heapledger_usage){
		row.count_alloc,   row.count_free,    row.bytes_alloc,	    row.bytes_free,
		row.low_count,	   row.current_count, row.high_count,	    row.low_bytes,
		row.current_bytes, row.high_bytes,    row.high_bytes_error,
	};
	errand->succeeded = true;
}

static int global_usage(struct heapledger_usage *usage)
{
	struct errand errand = { .usage = usage };

	return usage ? run_errand(read_usage, &errand, &errand.succeeded) : -1;
}

static int thread_usage(struct heapledger_usage *usage)
{
	if (!usage || !caller_prepare() || !caller.local->thread)
		return -1;
	struct errand errand = { .usage = usage, .thread = caller.local->thread_at };

	return run_errand(read_usage, &errand, &errand.succeeded);
}

static int dump(void)
{
	enum sampling sampling = caller.is_forking ? SAMPLE_NOT : SAMPLE_NOW;

	return caller_prepare() && dump_now(process_peek(), "api", sampling) == DUMP_DELIVERED ? 0 :
												 -1;
}

static void reset_marks(struct process *process, struct arena *scratch, void *context)
{
	((struct errand *)context)->succeeded =
		!reset_ledger(&process_ledger(process)->view, scratch);
}

static int reset(void)
{
	struct errand errand = { 0 };

	return run_errand(reset_marks, &errand, &errand.succeeded);
}

struct profile_errand {
	enum { SWITCH_OFF, SWITCH_ON, FLUSH } action;
	bool succeeded;
	char *message;
	size_t capacity;
};

static void do_profile(struct process *process, struct arena *scratch, void *context)
{
	struct profile_errand *errand = context;
	char text[NOTE_TEXT_BYTES];
	struct writer message = writer_fixed(text, sizeof(text));

	(void)scratch;
	lock_take(&process->profile_lock);
	errand->succeeded = errand->action == FLUSH ?
				    profile_flush(process, &message) :
				    profile_switch(process, errand->action == SWITCH_ON, &message);
	lock_release(&process->profile_lock);
	if (errand->message && errand->capacity)
		writer_print(errand->message, errand->capacity, "%s", text);
}

static int run_profile(struct profile_errand errand)
{
	if (errand.message && errand.capacity)
		writer_print(errand.message, errand.capacity, "heapledger cannot run here");
	return run_errand(do_profile, &errand, &errand.succeeded);
}

static int switch_profile(int on, char *message, size_t capacity)
{
	return run_profile(
		(struct profile_errand){ on ? SWITCH_ON : SWITCH_OFF, false, message, capacity });
}

static int flush_profile(char *message, size_t capacity)
{
	return run_profile((struct profile_errand){ FLUSH, false, message, capacity });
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
