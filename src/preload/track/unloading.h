/* Another module may be mapped where one has been unloaded, so all caches of code are cleared then.
 */
#pragma once

#include "preload/state/tls.h"

/* For a thread that is about to cache a module. Idle threads then cost an unloading nothing. */
void unloading_watch(struct thread_state *state);

void unloading_forget_code(void);
