/*
 * Which blocks the C and C++ runtimes keep for themselves, so that no program can free them. What
 * is not known to be theirs is the program's. Only one thread at a time may call these.
 */
#pragma once

#include "report/stacks.h"

/* For libc and the loader. It needs no names, and so is quick. */
bool runtime_c_keeps(const struct stack_row *row);

/* For the C++ library, which may be linked into the program. */
bool runtime_cxx_keeps(const struct snapshot *snapshot, const struct call_stack *stack);
