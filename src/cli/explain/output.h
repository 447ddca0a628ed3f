/* The two forms of an explanation. `service` is NULL without --tree. */
#pragma once

#include "cli/explain/service.h"

/* At most one screen, if it can. On a terminal it has a chart of the history. */
void explanation_print_text(const struct explanation *explanation, const struct service *service);

void explanation_print_json(const struct explanation *explanation, const struct service *service);
