/* The process's start, its forks, and every way that it can end. Nothing is ever torn down. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/os.h"
#include "preload/dump/allocator_stats.h"
#include "preload/dump/ancestors.h"
#include "preload/dump/jemalloc_profile.h"
#include "preload/dump/signal_safety.h"
#include "preload/dump/summary.h"
#include "preload/hooks/signal.h"
#include "preload/state/config.h"
#include "preload/state/side_stack.h"
#include "preload/state/tls.h"
#include "preload/sys/loader.h"
#include "preload/sys/stderr.h"
#include "preload/track/enter.h"
#include "preload/track/fork_copy.h"
#include "preload/track/mappings.h"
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

/* A child that never allocated still has its summary to give. */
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
	ENDING_IN_DAEMON, /* the child carries on, so the allocator's figures would say nothing */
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
	/* If a seccomp filter keeps us from writing, the ledger is all that is left. */
	if (has_anything_to_write()) {
		bool is_safe = ending == ENDING_NORMAL && tls.mode == MODE_OUTSIDE &&
			       !tls.is_forking &&
			       !signal_may_be_in_handler(signal_program_has_had_handler());

		if (!is_safe && ending != ENDING_IN_DAEMON)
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
	finish(ENDING_NORMAL);
}

/*
 * These ways out must work whatever a signal has cut short. A handler that jumped out of malloc,
 * or keeps another thread in it, leaves no sign of that.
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
	struct actor actor;

	/* A daemon's master may never use the heap again, and should be seen beside its workers. */
	if (enter_and_leave() && !process_peek()->is_noting_ancestors)
		side_stack_run(process_peek(), note_ancestors, NULL);
	if (enter_ledger(&actor)) {
		if (mappings_waiting)
			mappings_catch_up(process_peek());
		tls.inheritance = fork_copy_make(process_peek());
		tls_mark_outside();
	}
	/* jemalloc holds all its locks while handlers that were registered before its own run. */
	tls.is_forking = true;
}

static void after_fork_in_parent(void)
{
	if (tls.inheritance)
		fork_copy_release(tls.inheritance);
	tls.inheritance = NULL;
	tls.is_forking = false;
}

static void after_fork_in_child(void)
{
	mappings_after_fork();
	startup_after_fork();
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
 * libc's own ends the parent with an _exit that no hook sees, and a fork handler cannot tell
 * whether the fork has succeeded. So this does the whole job, as daemon(3) describes it.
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
	/* The daemon may be idle for long, and should be seen with what it has inherited. */
	enter_and_leave();
	return noclose ? 0 : detach_streams();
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
	seccomp_inherit(seccomp_of_thread());
	enter_and_leave();
	struct tls_pause pause = tls_pause(MODE_INTERNAL);

	if (process_peek())
		allocator_introduce(process_peek());
	__register_atfork(before_fork, after_fork_in_parent, after_fork_in_child, NULL);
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
