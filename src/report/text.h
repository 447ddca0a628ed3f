/* The summary for a person: 80 columns, one screen. */
#pragma once

#include "base/writer.h"
#include "report/paragraph.h"
#include "report/snapshot.h"

/* `out` must be a growing writer. */
void text_write_summary(struct writer *out, const struct snapshot *snapshot,
			struct text_style style);

/* Only the summary's last part: the allocator, resident memory and heap profiles. */
void text_write_allocator(struct writer *out, const struct snapshot *snapshot,
			  struct text_style style);

void text_write_warnings(struct writer *out, const struct snapshot *snapshot,
			 struct text_style style);

/* How many lines of the screen a text leaves. */
long text_lines_left(const char *text);

/* Whether the library left glibc out of its last sample, because asking might stall the program. */
bool text_glibc_was_not_asked(const struct snapshot *snapshot);
