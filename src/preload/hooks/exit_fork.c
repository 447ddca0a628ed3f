/* The process's start, its forks, and every way that it can end. Nothing is ever torn down. */
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/dump/allocator_stats.h"
#include "preload/state/tls.h"
#include "preload/dump/summary.h"
#include "preload/dump/signal_safety.h"
#include "preload/sys/loader.h"
#include "preload/sys/stderr.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/state/config.h"
#include "preload/hooks/signal.h"

int __cxa_atexit(void (*function)(void *), void *argument, void *module);
int __cxa_at_quick_exit(void (*function)(void *), void *module);
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *module);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *module);
extern void *__dso_handle;

static THREAD_LOCAL bool is_in_daemon;

static bool has_anything_to_write(void)
{
	return settings.options.output != OUTPUT_NONE || settings.collect_path[0] ||
	       profile_is_possible();
}

/* A child that never allocated still has its summary to give. */
static struct process *process_to_finish(void)
{
	if (!process_peek() && caller.mode == CALLER_OUTSIDE && has_anything_to_write() &&
	    process_get_to_finish())
		caller_prepare();
	return process_peek();
}

static void finish(bool heap_may_be_in_use)
{
	if (process_is_borrowed())
		return;
	struct process *process = process_to_finish();

	if (!process && settings.options.output != OUTPUT_NONE && caller.mode == CALLER_OUTSIDE)
		output_complain("%s ran uncounted: %s", settings.command, process_why_uncounted());
	if (!process || atomic_exchange(&process->finished, true))
		return;
	/* If a seccomp filter keeps us from writing, the ledger is all that is left. */
	if (has_anything_to_write()) {
		bool is_safe = !heap_may_be_in_use && caller.mode == CALLER_OUTSIDE &&
			       !caller.is_forking && !interrupt_may_be_in_handler();

		if (!is_safe && !is_in_daemon)
			profile_note_skipped(process);
		enum dump_outcome outcome =
			dump_now(process, "exit", is_safe ? SAMPLE_NOW : SAMPLE_NOT);

		if (outcome == DUMP_IMPOSSIBLE || (outcome == DUMP_UNDELIVERED && os_guard))
			return;
	}
	process_ledger(process)->view.header->state = LEDGER_EXITED;
	store_remove_file(&process->store);
}

static void finish_in_order(void *unused)
{
	(void)unused;
	finish(false);
}

/*
 * These ways out must work whatever a signal has cut short. A handler that jumped out of malloc,
 * or keeps another thread in it, leaves no sign of that.
 */
static void finish_abruptly(void *unused)
{
	(void)unused;
	finish(signals_program_has_had_handler());
}

EXPORT void _exit(int status)
{
	finish_abruptly(NULL);
	NEXT(_exit)(status);
	__builtin_unreachable();
}

EXPORT void _Exit(int status)
{
	_exit(status);
}

static void before_exit_handlers(void *unused)
{
	(void)unused;
	output_keep_stderr();
}

static void before_fork(void)
{
	/* A daemon's master may never use the heap again, and should be seen beside its workers. */
	if (!process_peek())
		caller_prepare();
	/* jemalloc holds all its locks while handlers that were registered before its own run. */
	caller.is_forking = true;
}

static void after_fork_in_parent(void)
{
	if (is_in_daemon)
		finish(true);
	caller.is_forking = false;
}

/* libc ends the parent with an _exit that no hook sees, so the fork handler has to finish. */
EXPORT int daemon(int nochdir, int noclose)
{
	is_in_daemon = true;
	int result = NEXT(daemon)(nochdir, noclose);

	is_in_daemon = false;
	/* The fork may have failed, and left the parent to go on. */
	if (process_peek())
		process_peek()->finished = false;
	return result;
}

/*
 * Registered with no module, and before libc registers the destructors' turn: so `finish` runs
 * after every destructor, and the fork handlers outlive ours.
 */
static __attribute__((constructor)) void start(void)
{
	static bool has_started;

	if (has_started)
		return;
	has_started = true;
	caller_prepare();
	struct caller_pause pause = caller_pause(CALLER_INTERNAL);

	if (process_peek())
		allocator_introduce(process_peek());
	__register_atfork(before_fork, after_fork_in_parent, process_note_fork, NULL);
	__cxa_atexit(finish_in_order, NULL, NULL);
	__cxa_at_quick_exit(finish_abruptly, NULL);
	if (settings.options.output != OUTPUT_NONE)
		__cxa_thread_atexit_impl(before_exit_handlers, NULL, &__dso_handle);
	signals_install();
	caller_resume(pause);
}

/* The caller may be a constructor that runs before ours, or a thread without our destructor. */
EXPORT void exit(int status)
{
	start();
	if (settings.options.output != OUTPUT_NONE)
		output_keep_stderr();
	NEXT(exit)(status);
	__builtin_unreachable();
}
