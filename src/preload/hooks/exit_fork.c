/*
 * The library's constructor, its fork handlers, and the hooks for each way in which a process can
 * end. The library never frees its own state, since other threads may still allocate during exit.
 */
#include "preload/hooks/exit_fork.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/backend/table.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/ancestors.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/signal_safety.h"
#include "preload/dump/summary.h"
#include "preload/hooks/arenas.h"
#include "preload/hooks/lsan.h"
#include "preload/hooks/signal.h"
#include "preload/hooks/versions.h"
#include "preload/state/config.h"
#include "preload/state/side_stack.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"
#include "preload/sys/redirect.h"
#include "preload/sys/stderr.h"
#include "preload/track/enter.h"
#include "preload/track/forking.h"
#include "preload/track/mappings.h"
#include "preload/track/native_calls.h"
#include "preload/track/startup.h"

int __cxa_atexit(void (*function)(void *), void *argument, void *module);
int __cxa_at_quick_exit(void (*function)(void *), void *module);
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *module);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *module);
extern void *__dso_handle;

static bool has_anything_to_write(void)
{
	return config.options.output != OUTPUT_NONE || config.collect_path[0] ||
	       profile_is_possible();
}

/* A forked child that never allocated has no ledger yet, but must still write a summary. */
static struct process *process_to_finish(void)
{
	if (!process_peek() && tls.mode == MODE_OUTSIDE && has_anything_to_write() &&
	    startup_process_to_finish())
		enter_and_leave();
	return process_peek();
}

enum ending {
	ENDING_NORMAL,
	ENDING_HEAP_MAY_BE_IN_USE,
	/*
	 * The parent in daemon(). The child continues, so the allocator's statistics are not read.
	 */
	ENDING_IN_DAEMON,
};

static void finish(enum ending ending)
{
	if (process_is_vfork_child())
		return;
	struct process *process = process_to_finish();

	if (!process && config.options.output != OUTPUT_NONE && tls.mode == MODE_OUTSIDE)
		stderr_complain("%s ran uncounted: %s", config.command, startup_why_uncounted());
	if (!process || atomic_exchange(&process->finished, true))
		return;
	/* If the summary cannot be written, as under a seccomp filter, the ledger file is kept. */
	if (has_anything_to_write()) {
		bool is_safe = ending == ENDING_NORMAL && tls.mode == MODE_OUTSIDE &&
			       !tls.is_forking &&
			       !signal_may_be_in_handler(signal_program_has_had_handler());

		if (!is_safe && ending != ENDING_IN_DAEMON)
			profile_note_skipped(process);
		lsan_forget_freed();
		enum dump_outcome outcome =
			summary_dump(process, REASON_EXIT, is_safe ? STATS_NOW : STATS_SKIP);

		if (outcome == DUMP_IMPOSSIBLE || (outcome == DUMP_UNDELIVERED && os_guard))
			return;
	}
	process_ledger(process)->view.header->state = LEDGER_EXITED;
	store_remove_file(&process->store);
}

static void finish_normally(void *unused)
{
	(void)unused;
	finish(ENDING_NORMAL);
}

/*
 * _exit and quick_exit must work even if a signal has interrupted malloc. We cannot detect a
 * handler that has jumped out of malloc, or that keeps another thread stopped in it. So the
 * allocator is not called if the program has ever had a handler.
 */
static void finish_abruptly(void *unused)
{
	(void)unused;
	finish(signal_program_has_had_handler() ? ENDING_HEAP_MAY_BE_IN_USE : ENDING_NORMAL);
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

static void note_ancestors(struct process *process, struct arena *scratch, void *context)
{
	(void)scratch;
	(void)context;
	ancestors_note(process);
}

static void before_fork(void)
{
	/*
	 * A server's master process may never allocate again, so its ancestors are noted now. A
	 * reader needs them to group it with its workers.
	 */
	if (enter_and_leave() && !process_peek()->is_noting_ancestors)
		side_stack_run(process_peek(), note_ancestors, NULL);
	/* jemalloc holds all its locks while handlers that were registered before its own run. */
	tls.is_forking = true;
}

/* Before our constructor there is no handler that would end the fork, so no shadow is made. */
static void copy_for_child(void)
{
	struct actor actor;

	if (!tls.is_forking || !enter_ledger(&actor))
		return;
	mappings_catch_up(process_peek());
	forking_begin(process_peek());
	tls_mark_outside();
}

/*
 * pthread_atfork calls this. The handler that is registered first runs last before a fork, and that
 * must be copy_for_child, since the others may allocate, free and wait.
 */
EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			     void *module)
{
	static _Atomic bool has_copy_handler;

	if (!atomic_exchange(&has_copy_handler, true))
		NEXT(__register_atfork)(copy_for_child, NULL, NULL, NULL);
	return NEXT(__register_atfork)(prepare, parent, child, module);
}

static void after_fork_in_parent(void)
{
	forking_end();
	tls.is_forking = false;
}

static int detach_streams(void)
{
	int fd = os_open(AT_FDCWD, "/dev/null", O_RDWR);
	struct stat status;

	if (fd < 0) {
		errno = -fd;
		return -1;
	}
	bool is_null = os_fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) &&
		       status.st_rdev == makedev(1, 3);

	for (int stream = STDIN_FILENO; is_null && stream <= STDERR_FILENO; stream++)
		if (stream == fd)
			fcntl(fd, F_SETFD, 0);
		else
			dup2(fd, stream);
	if (!is_null || fd > STDERR_FILENO)
		os_close(fd);
	if (!is_null)
		errno = ENODEV;
	return is_null ? 0 : -1;
}

/*
 * libc's daemon() ends the parent with an internal _exit that no hook sees, and a fork handler
 * cannot tell whether the fork has succeeded. So we implement it here, as daemon(3) describes it.
 */
EXPORT int daemon(int nochdir, int noclose)
{
	pid_t child = fork();

	if (child > 0) {
		finish(ENDING_IN_DAEMON);
		NEXT(_exit)(0);
	}
	if (child < 0 || setsid() < 0)
		return -1;
	if (!nochdir)
		(void)!chdir("/");
	/*
	 * This makes the ledger now, so that an idle daemon is listed with what it has inherited.
	 */
	enter_and_leave();
	return noclose ? 0 : detach_streams();
}

/* After an attach they are detours, whose hooks now learn of the trampolines. */
static void redirect_allocator_names(void)
{
	bool has_any = arenas_redirect();

	has_any |= backend.is_light && native_calls_redirect();
	if (!config.is_attached && (versions_redirect() || has_any))
		redirect_to_hooks();
}

/*
 * The exit handler is registered before the one by which libc runs destructors, so it runs after
 * all of them. The handlers are registered for no module, so that they stay in place when this
 * library's own destructors run.
 */
void exit_fork_start(void)
{
	static bool has_started;

	if (has_started)
		return;
	has_started = true;
	seccomp_inherit(seccomp_of_thread());
	enter_and_leave();
	struct tls_pause pause = tls_pause(MODE_INTERNAL);

	if (process_peek())
		allocator_introduce(process_peek());
	redirect_allocator_names();
	__register_atfork(before_fork, after_fork_in_parent, startup_after_fork, NULL);
	__cxa_atexit(finish_normally, NULL, NULL);
	__cxa_at_quick_exit(finish_abruptly, NULL);
	if (config.options.output != OUTPUT_NONE && !config.is_attached)
		__cxa_thread_atexit_impl(before_exit_handlers, NULL, &__dso_handle);
	signal_install_dump();
	tls_resume(pause);
}

static __attribute__((constructor)) void start(void)
{
	if (!loader_is_attached())
		exit_fork_start();
}

/*
 * exit may be called by a constructor that runs before ours, so this calls start. It may also be
 * called by a thread other than the first, which has no before_exit_handlers.
 */
EXPORT void exit(int status)
{
	start();
	if (config.options.output != OUTPUT_NONE)
		stderr_keep();
	NEXT(exit)(status);
	__builtin_unreachable();
}

ONLY_AS_LIBCS(daemon);
