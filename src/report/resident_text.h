/* Resident memory in the text summary. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/paragraph.h"
#include "report/snapshot.h"

/* The last RSS that is known, and when it was read; or FIGURE_NULL. */
int64_t resident_text_rss(const struct snapshot *snapshot, const char **time);

/* If most of the memory is not heap, says so, and whose it is as far as that is known. */
void resident_text_write_lead(struct writer *out, const struct snapshot *snapshot,
			      struct text_style style);

/*
 * RSS and its peak, and the parts if they were read from outside. The library's four parts are
 * never shown, since they take the pages of a mapping for heap that is free or untouched.
 */
void resident_text_write(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style);
