/* The hooks that announce and name threads. */
#pragma once

#include <pthread.h>

/* The thread has been given this name, so its pool is the name less its number. */
void pthread_hooks_note_name(pthread_t handle, const char *name);
