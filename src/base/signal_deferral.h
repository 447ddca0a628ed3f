/*
 * Keeps signals pending for a moment, so that no handler can leave by siglongjmp while the thread
 * holds a lock or has done half of its work. Signals that an instruction raises are not deferred,
 * because the kernel kills a process that has blocked one of them.
 */
#pragma once

#include <stdint.h>

/* Returns the signals that it has blocked, which are none if a seccomp filter forbids it. */
uint64_t signal_deferral_begin(void);
void signal_deferral_end(uint64_t deferred);

/*
 * Call it before a wait that may be long. A garbage collector may have stopped the thread that we
 * wait for, and lets it go on only after this one has taken its signal too.
 */
void signal_deferral_end_early(void);
