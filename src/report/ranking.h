/* The middle of the text summary: the largest stacks, pools, threads, events and handoffs. */
#pragma once

#include "report/paragraph.h"
#include "report/snapshot.h"

/*
 * Shares out about `lines` lines, and ends by saying what it cut. `out` must be a growing writer.
 */
void ranking_write(struct writer *out, const struct snapshot *snapshot, struct text_style style,
		   long lines);
