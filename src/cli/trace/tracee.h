/*
 * Stops threads and runs functions on them. Call these only within tracer_run. If the tracer dies
 * between any two steps, each thread goes on with its own registers and signal mask.
 */
#pragma once

#include "cli/trace/refusal.h"
#include "cli/trace/registers.h"

enum { STOP_SECONDS = 2 };

struct tracee {
	pid_t tid;
	bool is_in_job_stop; /* the process was stopped by a signal, and stays so */
	long returning_call; /* the system call that had just given its result, or -1 */
	struct registers registers;
};

/* These two return 0, or an errno value: ESRCH for one that has ended. See resume_thread. */
int tracee_interrupt(struct tracee *tracee);
int tracee_await_stop(struct tracee *tracee);

/*
 * Runs a function on a stopped thread with all signals blocked, and stops the thread again as it
 * was. Returns 0 or an errno value. Given `result`, the function is abandoned after its first
 * system call, before it can set errno, and that call's result is stored.
 */
int tracee_call(struct tracee *tracee, int memory_fd, const struct remote_call *call,
		int64_t *result);

/* A signal that a stopped thread would discard, or 0. */
int tracee_ignored_signal(pid_t tid);

/* Whether a stopped thread has a signal pending that it will run a handler for. */
bool tracee_will_catch_signal(pid_t tid);

/* Words an error of the functions above, or of opening the process's memory. Returns false. */
bool tracee_refuse(pid_t tid, int error, struct refusal *why);

/* The last number on a line of /proc/TID/status, such as "Seccomp:"; or -1. */
long tracee_status(pid_t tid, const char *key);
