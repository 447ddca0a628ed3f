/* What the allocator and the kernel say about the process's memory. */
#pragma once

#include "preload/state/process.h"

/* Notes which allocator it is, and warns if it hides the program's calls. Does not call it. */
void allocator_describe(struct process *process);

/* For the constructor: the parts of that which need a call into jemalloc. */
void allocator_introduce(struct process *process);

/* What comes from outside may come at any rate, so it must let the program rest in between. */
enum sampling { SAMPLE_NOT, SAMPLE_IF_RESTED, SAMPLE_NOW };

/*
 * Leaves a fresh sample in the ledger, or returns false if another thread is doing so. It waits for
 * the allocator's locks, so it must not run in a shelter: a garbage collector may have stopped
 * their holder with a signal, and be waiting for this thread to take one too.
 */
bool allocator_sample(struct process *process, enum sampling sampling);

/* Reads a jemalloc value of exactly this size. */
bool allocator_read(const char *name, void *value, size_t size);
