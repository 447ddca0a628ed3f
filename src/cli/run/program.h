/* Looks at a program before it is run. */
#pragma once

#include <stdbool.h>

/*
 * Why the library will not count the program, as the end of a sentence that starts with its name,
 * or NULL. The name is looked up in PATH, and a script is judged by its interpreter.
 */
const char *program_obstacle(const char *name, bool *is_go);
