/*
 * Whether the allocator may be asked for statistics, which takes its locks. The fast paths leave no
 * trace to tell by, so this goes by the registers and the stack, and says no when in doubt.
 */
#pragma once

#include <stdbool.h>
#include <ucontext.h>

/* For our signal handler: whether what it interrupted is surely outside the allocator. */
bool signal_spared_allocator(const ucontext_t *context);

/* For the exit hooks: whether a signal handler of the program's may be what is calling. */
bool signal_may_be_in_handler(void);
