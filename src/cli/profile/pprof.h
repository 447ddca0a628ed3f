/* A heap profile in pprof's format: a gzipped Profile message of its profile.proto. */
#pragma once

#include <stdio.h>

#include "cli/profile/named.h"

/* The file holds every figure that the profile has. pprof shows `first` unless told otherwise. */
void pprof_write(const struct named_profile *profile, enum heap_figure first, FILE *out);
