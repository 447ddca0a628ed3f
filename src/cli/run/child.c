#include "cli/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/os/proc.h"

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL_BASE = 128 };

/* Forwards every signal but our own faults and those that the terminal sends the whole job. */
static void choose_signals(sigset_t *held)
{
	static const int own[] = { SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
				   SIGTRAP, SIGSYS, SIGTTIN, SIGTTOU };

	sigfillset(held);
	for (size_t i = 0; i < ARRAY_LENGTH(own); i++)
		sigdelset(held, own[i]);
}

static int explain_failure(const char *name, int error)
{
	if (error == ENOENT && !strchr(name, '/'))
		cli_fail("cannot run %s: it is not in PATH%s", name,
			 access(name, X_OK) == 0 ? ": put ./ before its name" : "");
	else
		cli_fail("cannot run %s: %s", name, strerror(error));
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

int child_start(struct child *child, char **words, bool adopts_orphans)
{
	sigset_t inherited_mask;
	int errors[2], error = 0;

	*child = (struct child){ .adopts_orphans = adopts_orphans,
				 .waiting = PTHREAD_MUTEX_INITIALIZER };
	if (pipe2(errors, O_CLOEXEC) < 0)
		return explain_failure(words[0], errno);
	/* If SIGCHLD stayed ignored, the kernel would throw the exit status away. */
	sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);

	if (adopts_orphans)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	survivors_add_children(&child->earlier);
	child->start_boot_ns = os_clock_ns(CLOCK_BOOTTIME);
	child->own_resident_bytes = proc_resident_bytes(getpid());
	choose_signals(&child->held);
	sigprocmask(SIG_BLOCK, &child->held, &inherited_mask);
	child->pid = fork();
	if (child->pid == 0) {
		signal(SIGCHLD, inherited_action);
		sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
		execvp(words[0], words);
		error = errno;
		_exit(write(errors[1], &error, sizeof(error)) < 0 ? STATUS_NOT_FOUND : 0);
	}
	if (child->pid < 0)
		error = errno;
	close(errors[1]);
	if (read(errors[0], &error, sizeof(error)) > 0)
		waitpid(child->pid, NULL, 0);
	close(errors[0]);
	return error ? explain_failure(words[0], error) : 0;
}

/*
 * Whether forwarding would deliver the signal twice, or back to its sender. A second Ctrl-C makes
 * many programs give up their orderly shutdown.
 */
static bool child_also_received(pid_t pid, const siginfo_t *info)
{
	int number = info->si_signo;

	if (info->si_code != SI_KERNEL)
		return info->si_pid == pid || info->si_pid == getpid();
	/* The terminal signals its foreground group, but sends SIGHUP to the session leader. */
	return getpgid(pid) == getpgrp() &&
	       (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH ||
		(number == SIGHUP && getsid(0) != getpid()));
}

static void mask_signal(int how, int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(how, &only, NULL);
}

/* Lets a blocked signal take its usual effect on this process. */
static void take_signal(int number)
{
	raise(number);
	mask_signal(SIG_UNBLOCK, number);
	mask_signal(SIG_BLOCK, number);
}

static void send_signal(pid_t pid, const siginfo_t *info)
{
	if (info->si_code == SI_QUEUE)
		sigqueue(pid, info->si_signo, info->si_value);
	else if (!child_also_received(pid, info))
		kill(pid, info->si_signo);
}

static void pass_on(struct child *child, const siginfo_t *info)
{
	send_signal(child->pid, info);
	if (info->si_signo == SIGTSTP || info->si_signo == SIGCONT)
		child->was_told_to_stop = info->si_signo == SIGTSTP;
}

static bool leads_foreground_job(void)
{
	int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (terminal < 0)
		return false;
	bool leads = tcgetpgrp(terminal) == getpid();

	close(terminal);
	return leads;
}

/*
 * A shell takes the terminal back when we stop, so that must come after the program's own stop.
 * Anybody else who stops the program, mostly by SIGSTOP, would not know to continue us too.
 */
static void follow_stop(struct child *child)
{
	sigset_t pending;

	if (!child->is_stopped)
		return;
	if (!child->was_told_to_stop &&
	    (WSTOPSIG(child->wait_status) == SIGSTOP || !leads_foreground_job()))
		return;
	/* The stop is over if we have been continued since. */
	if (sigpending(&pending) == 0 && sigismember(&pending, SIGCONT))
		return;
	child->is_stopped = child->was_told_to_stop = false;
	take_signal(SIGTSTP);
}

/*
 * Reaps orphans too, which this process inherits anyway if it is pid 1 of a container. Returns
 * whether any child is left.
 */
static bool reap(struct child *child)
{
	struct rusage usage;
	int status;
	pid_t pid;

	if (pthread_mutex_trylock(&child->waiting))
		return true;
	while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0) {
		int64_t peak_bytes = usage.ru_maxrss * 1024;

		if (peak_bytes > child->own_resident_bytes &&
		    peak_bytes > child->peak_resident_bytes &&
		    !survivors_have(&child->earlier, pid))
			child->peak_resident_bytes = peak_bytes;
		if (pid != child->pid || child->has_ended)
			continue;
		child->wait_status = status;
		child->is_stopped = WIFSTOPPED(status);
		child->has_ended = WIFEXITED(status) || WIFSIGNALED(status);
	}
	pthread_mutex_unlock(&child->waiting);
	return pid == 0;
}

void child_begin_tracing(struct child *child)
{
	pthread_mutex_lock(&child->waiting);
}

void child_end_tracing(struct child *child)
{
	pthread_mutex_unlock(&child->waiting);
	kill(getpid(), SIGCHLD);
}

/* Returns false at the deadline, which is -1 for none. SIGCHLD stands for "nothing to pass on". */
static bool wait_for_signal(const struct child *child, int64_t deadline_ns, siginfo_t *info)
{
	int64_t left_ns = deadline_ns - os_clock_ns(CLOCK_MONOTONIC);
	struct timespec left = { left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND };

	if (deadline_ns >= 0 && left_ns <= 0)
		return false;
	if (sigtimedwait(&child->held, info, deadline_ns < 0 ? NULL : &left) < 0)
		info->si_signo = SIGCHLD;
	return true;
}

static int64_t deadline_after(int wait_ms)
{
	return wait_ms < 0 ? -1 : os_clock_ns(CLOCK_MONOTONIC) + wait_ms * (NS_PER_SECOND / 1000);
}

bool child_wait(struct child *child, int wait_ms)
{
	int64_t deadline_ns = deadline_after(wait_ms);
	siginfo_t info;

	for (reap(child); !child->has_ended; reap(child)) {
		follow_stop(child);
		if (!wait_for_signal(child, deadline_ns, &info))
			return false;
		if (info.si_signo != SIGCHLD)
			pass_on(child, &info);
	}
	/* The summaries may be going to a pager, which stops with us. */
	sigdelset(&child->held, SIGTSTP);
	mask_signal(SIG_UNBLOCK, SIGTSTP);
	return true;
}

bool child_may_have_survivors(struct child *child)
{
	return !child->adopts_orphans || reap(child);
}

void child_list_orphans(const struct child *child, struct survivors *orphans)
{
	struct survivors children = { 0 };

	survivors_add_children(&children);
	for (size_t i = 0; i < children.count; i++)
		if (!survivors_have(&child->earlier, children.pids[i]))
			survivors_add(orphans, children.pids[i]);
	survivors_release(&children);
}

bool child_wait_for_orphans(struct child *child, int wait_ms)
{
	int64_t deadline_ns = deadline_after(wait_ms);
	siginfo_t info = { .si_signo = SIGCHLD };

	while (reap(child)) {
		struct survivors orphans = { 0 };

		child_list_orphans(child, &orphans);
		for (size_t i = 0; info.si_signo != SIGCHLD && i < orphans.count; i++)
			send_signal((pid_t)orphans.pids[i], &info);
		bool only_earlier_are_left = child->earlier.count && !orphans.count;

		survivors_release(&orphans);
		if (only_earlier_are_left)
			break;
		if (!wait_for_signal(child, deadline_ns, &info))
			return false;
	}
	return true;
}

int child_exit_status(const struct child *child)
{
	if (WIFEXITED(child->wait_status))
		return WEXITSTATUS(child->wait_status);
	/* A shell leaves a loop on Ctrl-C only if its command died of it. */
	if (WTERMSIG(child->wait_status) == SIGINT)
		take_signal(SIGINT);
	return STATUS_SIGNAL_BASE + WTERMSIG(child->wait_status);
}
