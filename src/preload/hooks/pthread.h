/* The hooks that create and name threads. */
#pragma once

#include <pthread.h>

/* Records a thread's new name, and moves it to the pool of that name without its number. */
void pthread_hooks_note_name(pthread_t handle, const char *name);
