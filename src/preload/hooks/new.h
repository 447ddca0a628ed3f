/* C++'s operator new and delete, in all twenty forms. */
#pragma once

#include <stdbool.h>

enum { OPERATOR_COUNT = 20 };

extern const char *const operator_names[OPERATOR_COUNT];

/* Whether the program, or a library other than the C++ runtime and an allocator, defines one. */
bool operators_are_replaced(void);
