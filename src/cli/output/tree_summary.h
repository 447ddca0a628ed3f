/* The summary of a tree for a person: 80 columns, one screen. */
#pragma once

#include <stdio.h>

#include "cli/symbols/stack_names.h"
#include "cli/tree/members.h"

/* Names the stacks that it shows. Set the merged snapshot's target first. */
void tree_print_summary(FILE *stream, struct tree *tree, struct name_request names, bool all_rows);
