/* Reads jemalloc's statistics. This takes jemalloc's locks. */
#pragma once

#include "ledger/format.h"

/* Leaves alone the figures that jemalloc does not have. */
void jemalloc_stats_read(struct allocator_stats *stats);
