/* The last known RSS, and how much of it the heap and the mappings cover. */
#pragma once

#include <math.h>

#include "cli/explain/explanation.h"

/* Code and stacks outweigh the heap of any small program, which is not worth a finding. */
enum { LEAST_OUTSIDE_BYTES = 32 << 20 };

/* Our header, and about what malloc adds. */
enum { BLOCK_OVERHEAD_BYTES = 32 };

/*
 * In bytes. Without `has_parts` the parts are upper bounds: what there was at that time, as far as
 * it fits. All are 0 if no RSS is known.
 */
struct coverage {
	double resident, heap, overhead, mappings;
};

struct coverage coverage_of(const struct explanation *explanation);

/* False if some of its heap is not counted, so that the rest cannot be told from the heap. */
bool coverage_has_whole_heap(const struct explanation *explanation);

/* A figure of a file may be null or absurd. These two keep sums of them in range. */
static inline double known(int64_t figure)
{
	return figure > 0 ? (double)figure : 0;
}

static inline int64_t whole_bytes(double bytes)
{
	return (int64_t)fmin(bytes, 0x1p62);
}
