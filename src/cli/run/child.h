/* Runs the program so that, to its caller, `heapledger run` behaves as the program itself. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "cli/run/survivors.h"

struct child {
	pid_t pid;
	int wait_status; /* once it has ended */
	sigset_t held;	 /* the signals that wait to be passed on */
	bool is_stopped, was_told_to_stop, has_ended;
	bool adopts_orphans;
	int64_t start_boot_ns;
	/* The kernel's peak RSS of any process that has been waited for; 0 if it is not known. */
	int64_t peak_resident_bytes;
	int64_t own_resident_bytes; /* at the fork, which the kernel counts as the child's too */
	struct survivors earlier;   /* children from before this command's exec, such as a tee */
	pthread_mutex_t waiting;
};

/*
 * Returns 0, or a shell's exit status for a program that cannot be run, after saying why. With
 * `adopts_orphans`, descendants whose parent ends become children of this process, and not of init.
 */
int child_start(struct child *child, char **words, bool adopts_orphans);

/* Passes signals on until the child ends, or for `wait_ms` unless that is negative. */
bool child_wait(struct child *child, int wait_ms);

/* After the child's end, does the same for the adopted orphans. */
bool child_wait_for_orphans(struct child *child, int wait_ms);

/* For another thread. In between, child_wait leaves the stops of traced children to that thread. */
void child_begin_tracing(struct child *child);
void child_end_tracing(struct child *child);

/* After the child's end. It is false only if that is certain. */
bool child_may_have_survivors(struct child *child);

/* Fills a zeroed list. */
void child_list_orphans(const struct child *child, struct survivors *orphans);

/* The status to exit with. Does not return if the child died of an interrupt. */
int child_exit_status(const struct child *child);
