/* Names for the library's own text summary. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/snapshot.h"

/*
 * Gives the stacks that the summary may show their function, and their rows of TABLE_STACK_FRAMES,
 * from the symbol tables of the modules' files. A file of another build gives no names. Only the
 * files that the summary needs are read, so other frames stay without names: call this only for a
 * snapshot that will be written as text. It needs 16 KiB of stack.
 */
void stack_names_from_symbols(struct snapshot *snapshot);
