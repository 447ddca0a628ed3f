/* Sets LD_PRELOAD and MALLOC_CONF in this process, for the program to inherit. */
#pragma once

#include <stdbool.h>

/* Keeps what the variables hold already. Returns false after telling the user why. */
bool preload_set_up(bool jemalloc, bool profile);
