/* The summary's first line, where there is one. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/paragraph.h"
#include "report/snapshot.h"

/* If most of the memory is not heap, says so, and whose it is as far as that is known. */
void resident_lead_write(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style);
