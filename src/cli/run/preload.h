/* Sets LD_PRELOAD and MALLOC_CONF in this process, for the program to inherit. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The library that belongs to this command. Returns false after telling the user why. */
bool preload_find_library(char path[PATH_MAX]);

/* Keeps what the variables hold already. Returns false after telling the user why. */
bool preload_set_up(bool jemalloc, bool profile);
