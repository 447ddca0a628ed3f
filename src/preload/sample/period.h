/*
 * The period is the mean number of bytes between samples. Unless an option fixes it, it is a power
 * of two that adapts, so that sampling takes a small part of the time.
 */
#pragma once

#include "preload/state/process.h"

/* `shift` is as in struct sample. Returns 0 if every block is sampled. */
uint64_t period_bytes_of(unsigned shift);

void period_start(struct process *process, enum sampled what);

/* Call it with the time that each sample took, and now and then with 0, since none may come. */
void period_adapt(struct process *process, enum sampled what, int64_t cost_ns);
