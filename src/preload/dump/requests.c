#include "preload/dump/requests.h"

#include "ledger/note.h"
#include "ledger/request.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/summary.h"
#include "preload/state/side_stack.h"

enum {
	PROFILE_REQUESTS = REQUEST_PROFILE_ON | REQUEST_PROFILE_FLUSH | REQUEST_PROFILE_OFF,
	DUMP_REQUESTS = REQUEST_THRESHOLD | REQUEST_FINISH_DUMP,
};

static bool serve_profile(struct process *process, unsigned requests, struct writer *message)
{
	if (process->heap_may_be_locked) {
		writer_text(message,
			    "the process was forked without fork(), so its heap may be locked");
		return false;
	}
	if (requests & REQUEST_PROFILE_ON && !profile_switch(process, true, message))
		return false;
	bool flushed = !(requests & REQUEST_PROFILE_FLUSH) || profile_flush(process, message);

	return (!(requests & REQUEST_PROFILE_OFF) || profile_switch(process, false, message)) &&
	       flushed;
}

static void serve(struct process *process, struct arena *scratch, void *wanted)
{
	struct ledger *ledger = process_ledger(process);
	char text[NOTE_TEXT_BYTES];
	struct writer message = writer_fixed(text, sizeof(text));

	/* The requests stay pending, since a heap call must not wait. */
	if (!lock_try(&process->profile_lock))
		return;
	unsigned taken = request_take(&ledger->view, *(unsigned *)wanted), requests = taken;

	if (requests & PROFILE_REQUESTS)
		note_set(ledger, NOTE_ANSWER, ANSWER_PROFILE,
			 serve_profile(process, requests, &message) ? "" : text);
	if (process->heap_may_be_locked)
		requests &= REQUEST_THRESHOLD;
	else if (requests & DUMP_REQUESTS)
		summary_flush_profile(process);
	else
		profile_is_on(process); /* for the variables table */
	request_finish(&ledger->view, taken);
	lock_release(&process->profile_lock);
	if (requests & REQUEST_THRESHOLD)
		summary_write(process, scratch, REASON_THRESHOLD);
	else if (requests & REQUEST_FINISH_DUMP)
		summary_write_continuation(process, scratch);
}

bool requests_serve(struct process *process)
{
	unsigned wanted = process_ledger(process)->view.header->requests_pending;

	/* The request has sent the other threads to the slow path too, so one of them serves it. */
	if (!process->heap_may_be_locked && profile_thread_is_exiting())
		return true;
	if (wanted & (REQUEST_ALLOCATOR_STATS | REQUEST_INSIST | DUMP_REQUESTS) &&
	    !allocator_stats_refresh(process,
				     wanted & REQUEST_THRESHOLD ? STATS_NOW : STATS_RATE_LIMITED))
		return false;
	wanted &= ~(REQUEST_ALLOCATOR_STATS | REQUEST_INSIST);
	/*
	 * The side stack costs system calls, and a rate-limited request stays pending for a while.
	 */
	if (wanted || profile_is_possible())
		side_stack_run(process, serve, &wanted);
	return true;
}
