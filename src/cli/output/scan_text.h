/* The tables of a scan, in words. The snapshots must have one. */
#pragma once

#include <stdio.h>

#include "base/writer.h"
#include "report/scan_rows.h"

void scan_text_print(FILE *stream, const struct snapshot *snapshot, bool all_rows);

/* The sums for each line, kind and type, with the largest part's stack. Free the rows. */
struct table scan_text_leaks_by_line(const struct snapshot *snapshot);

/* A few lines for the summary of `report`. */
void scan_text_write_summary(struct writer *out, const struct snapshot *snapshot);

/* The holders and the leaking lines that have grown or shrunk since the base. */
void scan_text_print_changes(FILE *stream, const struct snapshot *base,
			     const struct snapshot *snapshot, bool all_rows);
