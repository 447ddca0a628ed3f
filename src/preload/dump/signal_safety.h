/*
 * Decides whether the allocator may be asked for statistics, which takes its locks. The fast paths
 * set no flag, so this walks the stack, and says no when in doubt. `has_had_handler` is whether the
 * program has ever set a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <ucontext.h>

/* Whether the caller's stack has a frame of the allocator's module, or one of a signal. */
bool signal_may_be_in_allocator(void);

/* For our signal handler: whether what it interrupted is surely outside the allocator. */
bool signal_is_outside_allocator(const ucontext_t *context, bool has_had_handler);

/* For the exit hooks: whether a signal handler of the program's may be what is calling. */
bool signal_may_be_in_handler(bool has_had_handler);
