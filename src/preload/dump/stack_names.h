/* Names for the library's own text summary. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/snapshot.h"

/*
 * From now on, the snapshot's frames get their functions from the symbol tables of the modules'
 * files, when they are first needed. A file of another build gives none. That takes 16 KiB of
 * stack.
 */
void stack_names_from_symbols(struct snapshot *snapshot);
