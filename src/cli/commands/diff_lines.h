/*
 * The part of `diff` that compares call stacks, by the source line that each is charged to. The
 * stacks that hold something must have their names. The table is TABLE_STACKS or TABLE_MAPPINGS.
 */
#pragma once

#include "cli/commands/diff_figures.h"
#include "report/snapshot.h"

/* Shows the greatest growth and the greatest fall. Returns how many rows it left out for room. */
size_t diff_lines_print(const struct snapshot sides[SIDES], enum table_id table, bool all_rows);

/* Every line that changed, by falling growth. */
json_t *diff_lines_json(const struct snapshot sides[SIDES], enum table_id table);
