/* `profile top`: the functions of a heap profile, ranked by what they hold. */
#pragma once

#include <stdio.h>

#include "cli/profile/profile.h"

struct ranking {
	enum stack_figure figure;
	bool by_total;	  /* with all that a function calls; otherwise by its own allocations */
	size_t limit;	  /* of rows; 0 for all */
	bool exact;	  /* whole numbers instead of human units */
	bool adds_others; /* inherited blocks and mappings follow, if they come to much */
};

/* On a terminal, names are cut to its width unless they were asked for in full. */
void ranking_print(const struct profile *profile, const struct ranking *ranking, FILE *out);

/* A line that says when the profile was taken, and of what; and another for its base. */
void ranking_print_origins(const struct profile *profile, FILE *out);
