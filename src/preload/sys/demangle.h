/* Plain names for symbols. Uses no heap and little stack, and is safe in a signal handler. */
#pragma once

#include "base/writer.h"

/*
 * Writes the qualified name of a C++ or legacy Rust function, without template arguments,
 * parameters or hash: _ZN5tpool6workerEPv becomes tpool::worker. Any other symbol is written as it
 * is, less an ending such as .part.0, which compilers add to their copies of a function.
 */
void demangle(struct writer *out, const char *symbol);
