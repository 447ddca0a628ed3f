/* `profile top`: the functions of a heap profile, ranked by what they hold. */
#pragma once

#include "cli/profile/named.h"

struct ranking {
	enum heap_figure figure;
	bool by_total; /* with all that a function calls; otherwise by its own allocations */
	size_t limit;  /* of rows; 0 for all */
	bool exact;    /* whole numbers instead of human units */
};

void ranking_print(const struct named_profile *profile, const struct ranking *ranking, FILE *out);
