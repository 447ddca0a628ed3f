#pragma once

#include "report/names.h"

/*
 * Fills the snapshot's history, after its stacks and its reason. What is damaged is left out. A
 * lack of memory shows in the snapshot's arena.
 */
void history_table_read(struct names names);
