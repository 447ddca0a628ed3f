/* What the findings about the program's own mappings share. */
#pragma once

#include "cli/explain/holders.h"

/* The sum of the mappings that have a history, in the epochs of the global series. */
struct series mappings_series(const struct explanation *explanation);

/* By resident bytes where those are known, and otherwise by mapped bytes. */
void mappings_offer_largest(const struct explanation *explanation, struct finding *finding,
			    int64_t least_bytes);

/* Each by the most that it ever held. */
void mappings_offer_highest(const struct explanation *explanation, struct finding *finding,
			    int64_t least_bytes);

/* If the finding's memory is likely to be CPython's arenas, says so and gives the next step. */
bool mappings_advise_on_python(const struct explanation *explanation, struct finding *finding);

/* Gives the next step that suits the finding's first holder. */
void mappings_advise(const struct explanation *explanation, struct finding *finding);
