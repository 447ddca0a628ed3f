#pragma once

#include "cli/tree/members.h"

/*
 * Fills the merged modules, stacks, frames, mappings and trends. `at_peak` is the member whose peak
 * is the merged one, or NULL if that is the current sum.
 */
void merge_stacks(struct tree *tree, const struct tree_member *at_peak);
