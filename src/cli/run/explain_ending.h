/* The last lines of `heapledger run`: how the program ended, and where to look next. */
#pragma once

#include "cli/run/outcome.h"

/* Prints nothing if the program exited, sent its figures and left no process behind. */
void explain_ending(const struct outcome *outcome);
