#include "cli/trace/tracee.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/os/proc.h"

enum { CALL_SECONDS = 10, SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

long tracee_status(pid_t tid, const char *key)
{
	char *status = proc_read(tid, "status", NULL), *line = status;

	while (line && strncmp(line, key, strlen(key)) != 0)
		line = strchr(line, '\n') ? strchr(line, '\n') + 1 : NULL;
	const char *tab = line ? memrchr(line, '\t', strcspn(line, "\n")) : NULL;
	long number = tab ? strtol(tab, NULL, 10) : -1;

	free(status);
	return number;
}

/* A main thread that has called pthread_exit stays in /proc, without memory. */
static bool has_ended(pid_t tid)
{
	return !proc_has_memory(tid);
}

int tracee_interrupt(struct tracee *tracee)
{
	if (!ptrace(PTRACE_SEIZE, tracee->tid, NULL, PTRACE_O_TRACESYSGOOD) &&
	    !ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL))
		return 0;
	int error = errno;

	return has_ended(tracee->tid) ? ESRCH : error;
}

/*
 * Returns the stop's signal and event, or a negative errno value. WNOWAIT leaves a signal with the
 * thread in case the tracer dies, and leaves an exit status for the parent.
 */
static int next_stop(pid_t tid, int64_t deadline_ns)
{
	sigset_t child_signal;

	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	for (;;) {
		siginfo_t stop = { 0 };

		if (waitid(P_PID, tid, &stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL))
			return -ESRCH;
		if (stop.si_pid)
			return stop.si_code == CLD_TRAPPED ? stop.si_status : -ESRCH;
		if (os_clock_ns(CLOCK_MONOTONIC) > deadline_ns)
			return -ETIMEDOUT;
		if (sigtimedwait(&child_signal, NULL, &(struct timespec){ .tv_nsec = 1000000 }) <
			    0 &&
		    has_ended(tid))
			return -ESRCH;
	}
}

static bool is_event(int stop)
{
	return stop >> 8 == PTRACE_EVENT_STOP;
}

int tracee_await_stop(struct tracee *tracee)
{
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + STOP_SECONDS * NS_PER_SECOND;
	int stop;

	/* A signal that comes first is delivered, and the thread stops before its handler runs. */
	while ((stop = next_stop(tracee->tid, deadline_ns)) >= 0 && !is_event(stop)) {
		ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
		ptrace(PTRACE_CONT, tracee->tid, NULL, (long)stop);
	}
	if (stop < 0)
		return -stop;
	if (!registers_get(tracee->tid, &tracee->registers))
		return has_ended(tracee->tid) ? ESRCH : ENOEXEC;
	tracee->is_in_job_stop = (stop & 0xff) != SIGTRAP;
	tracee->returning_call = registers_returning_call(tracee->tid, &tracee->registers);
	/* An interrupted close has released its descriptor. Any other call has done nothing. */
	if (!tracee->is_in_job_stop && tracee->returning_call >= 0 &&
	    tracee->returning_call != SYS_close && (long)tracee->registers.result == -EINTR)
		registers_restart_call(tracee->tid, &tracee->registers);
	return 0;
}

/*
 * The kernel aborts a restartable sequence when its thread next runs. That would be in our
 * function, so the sequence would later go on as if nothing had come between.
 */
static void abort_restartable_sequence(struct tracee *tracee, int memory_fd)
{
	enum { GET_RSEQ_CONFIGURATION = 0x420f, CURRENT_SEQUENCE_AT = 8 };
	uint64_t area[3] = { 0 }, current = 0;
	struct {
		uint64_t flags, start, bytes, abort;
	} sequence;

	os_call(SYS_ptrace, GET_RSEQ_CONFIGURATION, tracee->tid, sizeof(area), area);
	if (area[0] &&
	    pread(memory_fd, &current, sizeof(current), (off_t)area[0] + CURRENT_SEQUENCE_AT) > 0 &&
	    current && pread(memory_fd, &sequence, sizeof(sequence), (off_t)current) > 0 &&
	    tracee->registers.pc - sequence.start < sequence.bytes)
		registers_move_pc(&tracee->registers, sequence.abort);
}

/* Lets the thread run to the end of the call, and stops it there. */
static int run_to_return(struct tracee *tracee, const struct remote_call *call, int64_t *result)
{
	int64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + CALL_SECONDS * NS_PER_SECOND;
	struct registers now;
	bool has_entered = false, is_near_end = !call->end_signal;

	for (long signal = 0;;) {
		ptrace(is_near_end ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, NULL, signal);
		int stop = next_stop(tracee->tid, deadline_ns);

		if (stop < 0 || !registers_get(tracee->tid, &now))
			return stop < 0 ? -stop : ESRCH;
		is_near_end |= stop == call->end_signal;
		signal = stop == SYSTEM_CALL_STOP || is_event(stop) ? 0 : stop;
		if (stop != SYSTEM_CALL_STOP)
			continue;
		if (now.pc == call->sigreturn + sigreturn_code_bytes) {
			registers_put_off_sigreturn(tracee->tid, &now);
			break;
		}
		if (result && has_entered) {
			*result = (int64_t)now.result;
			break;
		}
		has_entered = true;
	}
	ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
	ptrace(PTRACE_CONT, tracee->tid, NULL, NULL);
	return tracee_await_stop(&(struct tracee){ .tid = tracee->tid });
}

static uint64_t signals_in_status(pid_t tid, const char *key)
{
	char *status = proc_read(tid, "status", NULL), *line = strstr(status, key);
	uint64_t signals = line ? strtoull(strchr(line, '\t'), NULL, 16) : UINT64_MAX;

	free(status);
	return signals;
}

/* /proc would show the temporary mask of a call such as ppoll. */
static uint64_t blocked_signals(pid_t tid)
{
	uint64_t blocked = UINT64_MAX;

	ptrace(PTRACE_GETSIGMASK, tid, sizeof(blocked), &blocked);
	return blocked;
}

bool tracee_will_catch_signal(pid_t tid)
{
	uint64_t caught = signals_in_status(tid, "\nSigCgt:") & ~blocked_signals(tid);

	return caught & (signals_in_status(tid, "\nSigPnd:") | signals_in_status(tid, "\nShdPnd:"));
}

int tracee_ignored_signal(pid_t tid)
{
	uint64_t caught = signals_in_status(tid, "\nSigCgt:"), blocked = blocked_signals(tid);

	if (!((caught | blocked) & SIGNAL_BIT(SIGURG)))
		return SIGURG;
	return (caught | blocked) & SIGNAL_BIT(SIGWINCH) ? 0 : SIGWINCH;
}

/*
 * The function returns into rt_sigreturn, so the thread needs no tracer to find its way back. A
 * tracer that is still there restores it by ptrace instead, which keeps the rest of a timed wait,
 * and lets a signal that came meanwhile interrupt that wait.
 */
int tracee_call(struct tracee *tracee, int memory_fd, const struct remote_call *call,
		int64_t *result)
{
	struct vector_registers vectors;
	struct call_frame frame;
	uint64_t mask, all = call->end_signal ? ~SIGNAL_BIT(call->end_signal) : UINT64_MAX;
	pid_t tid = tracee->tid;

	if (ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) ||
	    !registers_get_vectors(tid, &vectors))
		return ESRCH;
	abort_restartable_sequence(tracee, memory_fd);
	registers_build_frame(tid, &tracee->registers, &vectors, mask, call, &frame);
	if (pwrite(memory_fd, frame.data, frame.bytes, (off_t)frame.address) !=
		    (ssize_t)frame.bytes ||
	    !registers_set(tid, &frame.start) || ptrace(PTRACE_SETSIGMASK, tid, sizeof(all), &all))
		return ESRCH;
	int error = run_to_return(tracee, call, result);

	if (error)
		return error;
	if (!registers_set_vectors(tid, &vectors) ||
	    ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask) ||
	    !registers_set(tid, &tracee->registers))
		return ESRCH;
	return 0;
}

static bool refuse_permission(pid_t tid, struct refusal *why)
{
	long tracer = tracee_status(tid, "TracerPid:");
	char scope[8];

	os_read_file("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope));
	if (tracer > 0)
		return refuse(why,
			      "process %ld is tracing it, and there can be only one tracer: wait "
			      "for that, or end it",
			      tracer);
	if (scope[0] == '3')
		return refuse(why, "kernel.yama.ptrace_scope is 3, which forbids all tracing until "
				   "the machine restarts");
	if (!geteuid())
		return refuse(why, "tracing it needs CAP_SYS_PTRACE: run the command on the host, "
				   "or give the container that capability");
	if (scope[0] > '0')
		return refuse(why,
			      "kernel.yama.ptrace_scope is %c, which keeps you from tracing it: "
			      "run the command as root",
			      scope[0]);
	return refuse(why, "you may not trace it, since it is another user's or has changed its "
			   "user: run the command as root");
}

bool tracee_refuse(pid_t tid, int error, struct refusal *why)
{
	switch (error) {
	case EPERM:
	case EACCES:
		return refuse_permission(tid, why);
	case ESRCH:
	case ENOENT:
		return refuse(why, "it has ended");
	case ENOEXEC:
		return refuse(why, "it is not a 64-bit program");
	case ETIMEDOUT:
		return refuse(why,
			      "thread %d does not respond, as when it is frozen or waits for a "
			      "disk or a child of vfork: try again later",
			      tid);
	default:
		return refuse(why, "tracing thread %d failed: %s", tid, strerror(error));
	}
}
