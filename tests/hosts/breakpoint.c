#include "breakpoint.h"

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "host.h"

#ifdef __x86_64__
enum { INT3 = 0xcc, PATIENCE_SECONDS = 20 };

static pid_t child;

static void kill_child(int number)
{
	(void)number;
	kill(child, SIGKILL);
}

static void start_child(void (*work)(void))
{
	int status;

	child = fork();
	if (!child) {
		CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
		work();
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
	CHECK(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL) == 0);
	signal(SIGALRM, kill_child);
	alarm(PATIENCE_SECONDS);
}

/* These fail only if the child is ending, which its status then shows. */
static void set_breakpoint(pid_t thread, uintptr_t function, bool is_set)
{
	long word = *(const long *)function;

	ptrace(PTRACE_POKETEXT, thread, function, is_set ? (word & ~0xffL) | INT3 : word);
}

/* Returns SI_KERNEL for a breakpoint, and TRAP_TRACE for the end of a single step. */
static int cause_of_trap(pid_t thread)
{
	siginfo_t info = { 0 };

	ptrace(PTRACE_GETSIGINFO, thread, 0, &info);
	return info.si_code;
}

bool signal_at_call(void (*work)(void), uintptr_t function, int skipped_calls, int signal_number,
		    int *wait_status)
{
	int calls = 0;

	start_child(work);
	set_breakpoint(child, function, true);
	CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0);
	for (;;) {
		pid_t thread = waitpid(-1, wait_status, __WALL);

		CHECK(thread > 0);
		if (!WIFSTOPPED(*wait_status) && thread == child)
			break;
		if (!WIFSTOPPED(*wait_status))
			continue;
		int stop = WSTOPSIG(*wait_status);
		int deliver = stop == SIGTRAP || stop == SIGSTOP ? 0 : stop;
		int cause = stop == SIGTRAP ? cause_of_trap(thread) : 0;

		if (cause == TRAP_TRACE) {
			set_breakpoint(thread, function, calls <= skipped_calls);
		} else if (cause == SI_KERNEL) {
			ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rip), function);
			set_breakpoint(thread, function, false);
			if (calls++ == skipped_calls)
				deliver = signal_number;
		}
		ptrace(cause == SI_KERNEL && !deliver ? PTRACE_SINGLESTEP : PTRACE_CONT, thread, 0,
		       deliver);
	}
	alarm(0);
	return calls > skipped_calls;
}
#else
bool signal_at_call(void (*work)(void), uintptr_t function, int skipped_calls, int signal_number,
		    int *wait_status)
{
	(void)work, (void)function, (void)skipped_calls, (void)signal_number, (void)wait_status;
	fail(__FILE__, __LINE__, "breakpoints need x86-64");
}
#endif
