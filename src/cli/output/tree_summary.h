/* The summary of a tree for a person: 80 columns, one screen. */
#pragma once

#include "cli/output/print.h"

/* Set the merged snapshot's target first. */
void tree_print_summary(FILE *stream, struct tree *tree, struct print_request request);
