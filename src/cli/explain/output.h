/* The two forms of an explanation. */
#pragma once

#include "cli/explain/explanation.h"

/* At most one screen, if it can. On a terminal it has a chart of the history. */
void explanation_print_text(const struct explanation *explanation);

void explanation_print_json(const struct explanation *explanation);
