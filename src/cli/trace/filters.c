#include "cli/trace/filters.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "cli/trace/tracee.h"

#ifdef __x86_64__
#define OUR_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OUR_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* What the accumulator holds at an instruction, unless that is a known number. */
enum { NOT_REACHED = -1, UNKNOWN = -2 };

static void reach(int64_t *state, int64_t value)
{
	*state = *state == NOT_REACHED || *state == value ? value : UNKNOWN;
}

static enum filter_outcome outcome_of(struct sock_filter step)
{
	uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;

	if (BPF_RVAL(step.code) != BPF_K)
		return FILTER_KILLS;
	if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
		return FILTER_ALLOWS;
	/* A call that reports success and has done nothing is as bad as a kill. */
	return action == SECCOMP_RET_ERRNO && step.k & SECCOMP_RET_DATA ? FILTER_FAILS :
									  FILTER_KILLS;
}

static void follow_jump(struct sock_filter step, int64_t value, int64_t *next)
{
	unsigned test = BPF_OP(step.code);
	bool is_known = value >= 0 && BPF_SRC(step.code) == BPF_K;
	bool is_taken = test == BPF_JEQ ? value == step.k :
			test == BPF_JGT ? value > step.k :
			test == BPF_JGE ? value >= step.k :
					  (value & step.k) != 0;

	if (test == BPF_JA) {
		reach(next + step.k, value);
		return;
	}
	if (!is_known || is_taken)
		reach(next + step.jt, value);
	if (!is_known || !is_taken)
		reach(next + step.jf, value);
}

/* The kernel has checked that all jumps go forward and stay inside, so one pass finds every path.
 */
static enum filter_outcome worst_outcome(const struct sock_filter *code, size_t length, int call)
{
	static int64_t states[BPF_MAXINSNS + 1];
	enum filter_outcome worst = FILTER_ALLOWS;

	for (size_t at = 0; at < length; at++)
		states[at] = at ? NOT_REACHED : 0;
	for (size_t at = 0; at < length; at++) {
		struct sock_filter step = code[at];
		bool is_load = step.code == (BPF_LD | BPF_W | BPF_ABS);

		if (states[at] == NOT_REACHED)
			continue;
		if (BPF_CLASS(step.code) == BPF_RET)
			worst = outcome_of(step) > worst ? outcome_of(step) : worst;
		else if (BPF_CLASS(step.code) == BPF_JMP)
			follow_jump(step, states[at], &states[at + 1]);
		else if (is_load && step.k == offsetof(struct seccomp_data, nr))
			reach(&states[at + 1], call);
		else if (is_load && step.k == offsetof(struct seccomp_data, arch))
			reach(&states[at + 1], OUR_ARCHITECTURE);
		else
			reach(&states[at + 1], UNKNOWN);
	}
	return worst;
}

bool filters_read(pid_t tid, struct filter_outcomes *outcomes, struct refusal *why)
{
	struct sock_filter code[BPF_MAXINSNS];
	long index = 0;

	memset(outcomes, FILTER_ALLOWS, sizeof(*outcomes));
	if (tracee_status(tid, "Seccomp:") <= 0)
		return true;
	for (long length; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code)) > 0;
	     index++)
		for (int call = 0; call < SYSTEM_CALL_LIMIT; call++) {
			enum filter_outcome outcome = worst_outcome(code, length, call);

			if (outcome > outcomes->of_call[call])
				outcomes->of_call[call] = outcome;
		}
	return (index && errno == ENOENT) ||
	       refuse(why, "it is confined by seccomp, and only root outside any container can "
			   "check what that allows");
}

bool filters_permit(const struct filter_outcomes *outcomes, enum filter_outcome worst,
		    const int *calls)
{
	for (; *calls >= 0; calls++)
		if (outcomes->of_call[*calls] > worst)
			return false;
	return outcomes->of_call[SYS_rt_sigreturn] == FILTER_ALLOWS &&
	       outcomes->of_call[SYS_getpid] <= FILTER_FAILS;
}
