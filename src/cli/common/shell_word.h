/* For the commands that heapledger suggests, which the user will paste into a shell. */
#pragma once

#include "base/arena.h"

/* The text, quoted if it has to be. */
const char *shell_word(const char *text, struct arena *arena);
