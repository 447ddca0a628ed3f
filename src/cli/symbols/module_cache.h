/*
 * Keeps modules open for the views that name one snapshot after another. It holds a bounded number
 * of descriptors. Only one thread at a time may use it, and always with the same search.
 */
#pragma once

#include "cli/symbols/module_file.h"

/* Call this before each snapshot. It closes what is idle, or has been written over. */
void module_cache_refresh(void);

/* As module_file_open, but the binary belongs to the cache, and lasts until the next call. */
struct binary *module_cache_open(const struct module_row *module, int64_t running_pid,
				 const struct binary_search *search, const char **fault);
