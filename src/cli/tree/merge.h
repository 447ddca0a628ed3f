#pragma once

#include "cli/tree/members.h"

/* Fills the merged snapshot from the members and their rows. It borrows text from their snapshots.
 */
void merge_members(struct tree *tree);
