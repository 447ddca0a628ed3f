/* A heap profile as folded stacks, the input of flame graphs: lines of "root;...;leaf FIGURE". */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "cli/profile/place.h"
#include "report/line_ranking.h"

struct profile;

/* Lines are sorted and distinct. Names are UTF-8 and may hold spaces, but no ; or control code. */
void folded_print(const struct profile *profile, enum stack_figure figure, FILE *out);

/* Reads a jemalloc profile and prints its live bytes. Returns false after telling the user why. */
bool folded_write(const struct profile_place *place, FILE *out);
