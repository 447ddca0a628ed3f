#pragma once

#include "report/names.h"

/*
 * Fills the snapshot's stacks and modules, after notes_read. What is damaged is cut with a warning.
 * A lack of memory shows in the snapshot's arena.
 */
void stack_tables_read(struct names names);
