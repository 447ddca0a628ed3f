/* Chooses the functions that an attach hooks, among those that this library exports. */
#pragma once

#include <stdbool.h>

void attach_choose_exports(void);

/* Whether it has left out operators that may allocate without malloc. */
bool attach_misses_operators(void);
