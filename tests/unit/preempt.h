/* Tries every place at which one party can be preempted by another. For x86-64 only. */
#pragma once

#include <stdbool.h>

struct race {
	void (*interrupted)(void);
	/* Runs whole between two instructions of `interrupted`, so it must need none of its locks.
	 */
	void (*intruder)(void);
	void (*check)(void); /* runs after both */
	int stride;	     /* tries every so many instructions; 0 is each one */
};

/*
 * Single-steps `interrupted`, and plays the rest of the race in a forked child at each step. All of
 * the state must therefore be in private memory that a fork copies.
 */
void preempt_everywhere(struct race race);
