/* A verdict as text for a terminal. */
#pragma once

#include "cli/analysis/verdict.h"
#include "report/paragraph.h"

/* At most one screen, if it can. On a terminal it has a chart of the history. */
void explanation_print(const struct verdict *verdict);

/* The lines with which a summary begins: the headlines of the problems, if there are any. */
void explanation_write_headlines(struct writer *out, const struct verdict *verdict,
				 struct text_style style);
