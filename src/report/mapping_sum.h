/*
 * Each arena of a runtime may come from another stack, so the mappings can grow while no one stack
 * does. Every view therefore judges their sum too. Uses no heap, and is safe in a signal handler.
 */
#pragma once

#include "cli/trend/trend.h"

/*
 * The sum of the mappings that have a history, in the epochs of the global series. Its scope is
 * "mapped". It is empty if there is no history, or if the arena has no memory.
 */
struct series mapping_sum(const struct snapshot *snapshot, struct arena *arena);

/* A program may map a little as it warms up, and that is not what the user is after. */
enum { MAPPING_SUM_LEAST_GROWN_BYTES = 4 << 20 };
