/* A heap profile in pprof's format: a gzipped profile.proto. */
#pragma once

#include <stdio.h>

#include "cli/profile/profile.h"

/* Scrapers of /debug/pprof/heap count on the four sample types of Go, in Go's order. */
enum pprof_types { PPROF_ALL_TYPES, PPROF_GO_TYPES };

/* pprof shows the figure `first` unless it is asked for another. */
void pprof_write(const struct profile *profile, enum stack_figure first, enum pprof_types types,
		 FILE *out);
