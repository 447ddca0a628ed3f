/*
 * The one rule for which frames of a call stack are the user's concern. A stack is charged to its
 * innermost frame that is. Uses no heap, and is safe in a signal handler.
 */
#pragma once

#include <stdbool.h>

/*
 * False for the allocator, operator new, the C, C++ and Rust standard libraries, and thin wrappers
 * such as xmalloc. `function` may be mangled or readable, with or without a return type and
 * arguments. `module` and `file` are paths. Each may be NULL or empty, and a frame of which nothing
 * is known is the user's. A stack may have no such frame, as when the loader allocates for itself.
 */
bool user_frame(const char *function, const char *module, const char *file);
