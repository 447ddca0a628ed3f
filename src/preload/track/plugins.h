/* Looks at the modules that dlopen loads, before their symbols are bound. */
#pragma once

#include "preload/state/process.h"

/* For each allocation that the loader makes. The caller is in MODE_COUNTING. */
void plugins_inspect_new(struct process *process);
