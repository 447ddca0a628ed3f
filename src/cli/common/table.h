/* base/text_table.h on a stream. */
#pragma once

#include <stdio.h>

#include "base/text_table.h"

/* The width of the terminal, or 0 for a pipe or a file. */
int table_terminal_width(FILE *stream);

/* The titles are bold on a terminal. */
void table_print(FILE *stream, struct text_table *table);
