/* Finds the file that a module of a jemalloc profile was mapped from, on local disks. */
#pragma once

#include <time.h>

#include "cli/profile/jemalloc_format.h"
#include "cli/symbols/binary.h"

/*
 * Opens the file only if it is the one that was mapped when the profile was `written`. Otherwise
 * warns and returns NULL. An address in the process, less `bias`, is the address in the file.
 */
struct binary *mapped_file_open(const struct heap *heap, const struct heap_module *mapped,
				const struct binary_search *search, struct timespec written,
				uint64_t *bias);
