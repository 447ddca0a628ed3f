/* The processes of a tree as a table for people. */
#pragma once

#include "cli/analysis/verdict.h"
#include "report/paragraph.h"

/*
 * A heading and a line for each row of TABLE_PROCESSES. Like processes share a line if there are
 * more than `most_lines`, unless the style is all_rows. Returns how many got no line of their own.
 * A saved tree has no verdict, and its rows then say which of them grew.
 */
size_t process_lines_write(struct writer *out, const struct snapshot *merged,
			   const struct tree_verdict *verdict, size_t most_lines,
			   struct text_style style);
