/* A heap profile as folded stacks, the input of flame graphs: lines of "root;...;leaf FIGURE". */
#pragma once

#include <stdio.h>

#include "report/line_ranking.h"

struct profile;

/* Lines are sorted and distinct. Names are UTF-8 and may hold spaces, but no ; or control code. */
void folded_print(const struct profile *profile, enum stack_figure figure, FILE *out);
