#pragma once

#include "report/tally.h"

/* Adds what a child inherited to the rows of the process, of each pool and of each event. */
void inherited_add_to_rows(struct tally *tally, struct arena *arena);
