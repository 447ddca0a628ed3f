/*
 * In light mode, counts the calls of an allocator's own functions, such as mi_malloc and tc_free.
 * We do not export their names, since programs take those for a sign of that allocator.
 */
#pragma once

#include <stdbool.h>

/* Adds them to the redirects, and returns true, once some module imports one. */
bool native_calls_redirect(void);
