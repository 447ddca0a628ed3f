/* Resident memory in the text summary. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/paragraph.h"
#include "report/snapshot.h"

/* The last RSS that is known, and when it was read; or FIGURE_NULL. */
int64_t resident_text_rss(const struct snapshot *snapshot, int64_t *time);

/* RSS and its peak, and its parts as far as they are known. */
void resident_text_write(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style);
