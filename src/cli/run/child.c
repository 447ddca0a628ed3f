#include "cli/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNAL_BASE = 128 };

/* Our own faults are not the program's, and the terminal stops the whole job by itself. */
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

int child_start(struct child *child, char **words)
{
	sigset_t inherited_mask;
	int errors[2], error = 0;

	*child = (struct child){ 0 };
	if (pipe2(errors, O_CLOEXEC) < 0)
		return explain_failure(words[0], errno);
	/* If SIGCHLD stayed ignored, the kernel would throw the exit status away. */
	sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);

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

/* A second Ctrl-C makes many programs give up their orderly shutdown. */
static bool child_has_it_already(const struct child *child, const siginfo_t *info)
{
	int number = info->si_signo;

	if (info->si_code != SI_KERNEL)
		return info->si_pid == child->pid || info->si_pid == getpid();
	/*
	 * The terminal signals its whole foreground group, but a hangup only the session's leader.
	 */
	return getpgid(child->pid) == getpgrp() &&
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

/* Has a held signal take its effect on this process. */
static void suffer(int number)
{
	raise(number);
	mask_signal(SIG_UNBLOCK, number);
	mask_signal(SIG_BLOCK, number);
}

static void pass_on(struct child *child, const siginfo_t *info)
{
	if (info->si_code == SI_QUEUE)
		sigqueue(child->pid, info->si_signo, info->si_value);
	else if (!child_has_it_already(child, info))
		kill(child->pid, info->si_signo);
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
	suffer(SIGTSTP);
}

/* Others are reaped too: as the first process of a container, this one inherits every orphan. */
static bool reap(struct child *child)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
		if (pid != child->pid)
			continue;
		child->wait_status = status;
		child->is_stopped = WIFSTOPPED(status);
		if (WIFEXITED(status) || WIFSIGNALED(status))
			return true;
	}
	return false;
}

bool child_wait(struct child *child, int wait_ms)
{
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + wait_ms * (NS_PER_SECOND / 1000);
	siginfo_t info;

	while (!reap(child)) {
		follow_stop(child);
		int64_t left_ns = deadline_ns - os_clock_ns(CLOCK_MONOTONIC);
		struct timespec left = { left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND };

		if (wait_ms >= 0 && left_ns <= 0)
			return false;
		if (sigtimedwait(&child->held, &info, wait_ms < 0 ? NULL : &left) > 0 &&
		    info.si_signo != SIGCHLD)
			pass_on(child, &info);
	}
	/* The summaries may be going to a pager, which stops with us. */
	mask_signal(SIG_UNBLOCK, SIGTSTP);
	return true;
}

int child_exit_status(const struct child *child)
{
	if (WIFEXITED(child->wait_status))
		return WEXITSTATUS(child->wait_status);
	/* A shell leaves a loop on Ctrl-C only if its command died of it. */
	if (WTERMSIG(child->wait_status) == SIGINT)
		suffer(SIGINT);
	return STATUS_SIGNAL_BASE + WTERMSIG(child->wait_status);
}
