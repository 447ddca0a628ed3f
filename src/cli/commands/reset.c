#include "report/reset.h"

#include <signal.h>

#include "base/human.h"
#include "cli/common/commands.h"
#include "cli/target/target.h"

/* Ctrl-C or Ctrl-Z must not leave some rows reset and others not. */
static const char *reset_undisturbed(const struct target *target, struct arena *scratch)
{
	static const int held[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP };
	sigset_t signals, before;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
		sigaddset(&signals, held[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	const char *problem = reset_ledger(target_view(target), scratch);

	sigprocmask(SIG_SETMASK, &before, NULL);
	return problem;
}

static int reset(const struct invocation *call)
{
	struct target *target = target_open(call->operands[0], TARGET_WRITE);
	struct snapshot before = { .omitted = OMIT_STACKS | OMIT_HISTORY };
	int status = STATUS_FAILED;

	/* Reading first keeps a damaged ledger from being written, and saves the peak that goes. */
	if (target && target_read(target, &before)) {
		const char *problem = reset_undisturbed(target, &before.arena);

		if (problem)
			cli_fail("cannot reset process %ld: %s", target_pid(target), problem);
		else
			printf("The watermarks of process %ld start afresh at %s; its peak was %s.\n",
			       target_pid(target),
			       human_bytes(snapshot_global(&before)->current_bytes).text,
			       human_bytes(snapshot_global(&before)->high_bytes).text);
		status = problem ? STATUS_FAILED : STATUS_OK;
	}
	snapshot_release(&before);
	target_close(target);
	return status;
}

const struct command reset_command = {
	.name = "reset",
	.usage = "PID",
	.summary = "start the watermarks of a running process afresh",
	.details = "As TRUNCATE does in MySQL: every row keeps its current figures, its low and\n"
		   "high marks become the current level, and what has been freed leaves the sums.\n"
		   "It takes effect at once, even in an idle process.\n",
	.examples = "  heapledger reset 4121 && ./load-test && heapledger report 4121\n",
	.min_operands = 1,
	.max_operands = 1,
	.run = reset,
};
