/* The lines of a summary that say what grows. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/paragraph.h"
#include "report/snapshot.h"

/* Writes nothing if nothing grows. `out` must have an arena. `label` begins each line. */
void growth_text_write(struct writer *out, const struct snapshot *snapshot, struct text_style style,
		       const char *label);
