/* Runs the program so that, to its caller, `heapledger run` behaves as the program itself. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct child {
	pid_t pid;
	int wait_status; /* once it has ended */
	sigset_t held;	 /* the signals that wait to be passed on */
	bool is_stopped, was_told_to_stop;
};

/* Returns 0, or a shell's exit status for a program that cannot be run, after saying why. */
int child_start(struct child *child, char **words);

/* Passes signals on until the child ends, or for `wait_ms` unless that is negative. */
bool child_wait(struct child *child, int wait_ms);

/* The status to exit with. Does not return if the child died of an interrupt. */
int child_exit_status(const struct child *child);
