#include "unit/preempt.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "common/testing.h"

#ifdef __x86_64__
enum { TRAP_FLAG = 0x100, PATIENCE_SECONDS = 120, BATCH = 64 };

static struct race race;
static volatile bool is_stepping, is_child;
static volatile int steps;
static volatile uintptr_t failed_at;

/* Waiting for each child in turn would take minutes on a busy machine. */
static struct {
	pid_t pid;
	uintptr_t address;
} children[BATCH];
static volatile int child_count;

static void await_children(void)
{
	for (int i = 0, status; i < child_count; i++)
		if ((waitpid(children[i].pid, &status, 0) < 0 || status) && !failed_at)
			failed_at = children[i].address;
	child_count = 0;
}

static void start_stepping(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
	is_stepping = true;
}

static void step(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	if (!is_stepping || failed_at) {
		registers[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	if (steps++ % (race.stride ? race.stride : 1))
		return;
	pid_t child = fork();

	if (child) {
		assert_true(child > 0);
		children[child_count].pid = child;
		children[child_count].address = registers[REG_RIP];
		if (++child_count == BATCH)
			await_children();
		return;
	}
	registers[REG_EFL] &= ~TRAP_FLAG;
	is_child = true;
	alarm(PATIENCE_SECONDS);
	race.intruder();
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
	sigaction(number, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO },
		  NULL);
}

void preempt_everywhere(struct race chosen)
{
	race = chosen;
	steps = 0;
	failed_at = 0;
	handle(SIGUSR1, start_stepping);
	handle(SIGTRAP, step);
	/* A failure must end the child, not jump back into its copy of the test runner. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	raise(SIGUSR1);
	race.interrupted();
	is_stepping = false;
	if (is_child) {
		race.check();
		_exit(0);
	}
	await_children();
	unsetenv("CMOCKA_TEST_ABORT");
	if (failed_at)
		fail_msg("it failed when preempted at %#lx, by step %d", failed_at, steps);
	assert_true(steps > 100);
}
#else
void preempt_everywhere(struct race race)
{
	skip();
}
#endif
