/*
 * A program that confines itself must not be killed for a system call of ours. So we keep a copy of
 * each filter that it installs, and make only the calls that the copies allow.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

/* A set of filters, with a bit for each. */
typedef uint64_t seccomp_set;

struct seccomp_change {
	seccomp_set to_this_thread, to_any_thread, to_every_thread;
};

/*
 * Starts to obey a filter. This must come before the kernel installs it, since from then on a
 * signal handler or another thread could be killed for a call.
 */
struct seccomp_change seccomp_begin(bool is_strict, const struct sock_fprog *program,
				    bool for_every_thread);

/* For a filter that the kernel has refused. */
void seccomp_undo(struct seccomp_change added);

/* The calling thread's filters. A thread that it creates passes them to seccomp_inherit. */
seccomp_set seccomp_of_thread(void);
void seccomp_inherit(seccomp_set of_creator);
