/* The process's start, its forks, and every way that it can end. Nothing is ever torn down. */
#include <stdlib.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/signal_safety.h"
#include "preload/dump/summary.h"
#include "preload/hooks/signal.h"
#include "preload/state/config.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"
#include "preload/sys/stderr.h"
#include "preload/track/enter.h"
#include "preload/track/startup.h"

int __cxa_atexit(void (*function)(void *), void *argument, void *module);
int __cxa_at_quick_exit(void (*function)(void *), void *module);
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *module);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *module);
extern void *__dso_handle;

static THREAD_LOCAL bool is_in_daemon;

static bool has_anything_to_write(void)
{
	return config.options.output != OUTPUT_NONE || config.collect_path[0] ||
	       profile_is_possible();
}

/* A child that never allocated still has its summary to give. */
static struct process *process_to_finish(void)
{
	if (!process_peek() && tls.mode == MODE_OUTSIDE && has_anything_to_write() &&
	    startup_process_to_finish())
		enter_and_leave();
	return process_peek();
}

static void finish(bool heap_may_be_in_use)
{
	if (process_is_vfork_child())
		return;
	struct process *process = process_to_finish();

	if (!process && config.options.output != OUTPUT_NONE && tls.mode == MODE_OUTSIDE)
		stderr_complain("%s ran uncounted: %s", config.command, startup_why_uncounted());
	if (!process || atomic_exchange(&process->finished, true))
		return;
	/* If a seccomp filter keeps us from writing, the ledger is all that is left. */
	if (has_anything_to_write()) {
		bool is_safe = !heap_may_be_in_use && tls.mode == MODE_OUTSIDE && !tls.is_forking &&
			       !signal_may_be_in_handler();

		if (!is_safe && !is_in_daemon)
			profile_note_skipped(process);
		enum dump_outcome outcome =
			summary_dump(process, "exit", is_safe ? STATS_NOW : STATS_SKIP);

		if (outcome == DUMP_IMPOSSIBLE || (outcome == DUMP_UNDELIVERED && os_guard))
			return;
	}
	process_ledger(process)->view.header->state = LEDGER_EXITED;
	store_remove_file(&process->store);
}

static void finish_normally(void *unused)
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
	finish(signal_program_has_had_handler());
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
	stderr_keep();
}

static void before_fork(void)
{
	/* A daemon's master may never use the heap again, and should be seen beside its workers. */
	if (!process_peek())
		enter_and_leave();
	/* jemalloc holds all its locks while handlers that were registered before its own run. */
	tls.is_forking = true;
}

static void after_fork_in_parent(void)
{
	if (is_in_daemon)
		finish(true);
	tls.is_forking = false;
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
	enter_and_leave();
	struct tls_pause pause = tls_pause(MODE_INTERNAL);

	if (process_peek())
		allocator_introduce(process_peek());
	__register_atfork(before_fork, after_fork_in_parent, startup_after_fork, NULL);
	__cxa_atexit(finish_normally, NULL, NULL);
	__cxa_at_quick_exit(finish_abruptly, NULL);
	if (config.options.output != OUTPUT_NONE)
		__cxa_thread_atexit_impl(before_exit_handlers, NULL, &__dso_handle);
	signal_install_dump();
	tls_resume(pause);
}

/* The caller may be a constructor that runs before ours, or a thread without our destructor. */
EXPORT void exit(int status)
{
	start();
	if (config.options.output != OUTPUT_NONE)
		stderr_keep();
	NEXT(exit)(status);
	__builtin_unreachable();
}
