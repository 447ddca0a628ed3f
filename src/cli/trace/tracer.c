#include "cli/trace/tracer.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"

enum { STACK_BYTES = 8 << 20 };

struct job {
	tracer_work *work;
	void *context;
	struct refusal *why;
	bool has_succeeded;
};

static bool is_own_process;

void tracer_limit(unsigned seconds)
{
	if (is_own_process)
		alarm(seconds);
}

static void *run_job(void *argument)
{
	struct job *job = argument;

	job->has_succeeded = job->work(job->context, job->why);
	return NULL;
}

static int run_process(void *job)
{
	sigset_t alarm_signal;

	/* In a session of its own, it gets nothing that is sent to the command's process group. */
	setsid();
	signal(SIGCHLD, SIG_DFL);
	signal(SIGALRM, SIG_DFL);
	sigemptyset(&alarm_signal);
	sigaddset(&alarm_signal, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm_signal, NULL);
	run_job(job);
	return 0;
}

static bool only_ancestors_may_trace(void)
{
	char scope[8];

	return geteuid() &&
	       os_read_file("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope)) > 0 &&
	       scope[0] == '1';
}

static int run_in_process(struct job *job)
{
	char *stack = cli_must(os_map(STACK_BYTES));
	pid_t pid =
		clone(run_process, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | CLONE_FILES, job);
	int error = pid < 0 ? errno : 0;

	if (!error)
		waitpid(pid, NULL, __WCLONE);
	os_unmap(stack, STACK_BYTES);
	return error;
}

/* Under Yama a child of the command is no ancestor of the program, but a thread is. */
static int run_in_thread(struct job *job)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, run_job, job);

	if (!error)
		pthread_join(thread, NULL);
	/* The thread may have taken a SIGCHLD that was meant for the command. */
	kill(getpid(), SIGCHLD);
	return error;
}

bool tracer_run(tracer_work *work, void *context, struct refusal *why)
{
	struct job job = { .work = work, .context = context, .why = why };
	sigset_t all, before;

	refuse(why, "tracing it was cut short; try again");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	is_own_process = !only_ancestors_may_trace();
	int error = is_own_process ? run_in_process(&job) : run_in_thread(&job);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error ? refuse(why, "the command cannot start its tracer: %s", strerror(error)) :
		       job.has_succeeded;
}
