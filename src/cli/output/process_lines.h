/* The processes of a tree as a table for people. */
#pragma once

#include "report/paragraph.h"
#include "report/snapshot.h"

/*
 * A heading and a line for each row of TABLE_PROCESSES. Like processes share a line if there are
 * more than `most_lines`, unless the style is all_rows. Returns whether each got its own line.
 */
bool process_lines_write(struct writer *out, const struct snapshot *merged, size_t most_lines,
			 struct text_style style);
