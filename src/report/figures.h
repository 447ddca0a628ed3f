/* The second step of reading: turns a row's sums and marks into MySQL's columns and the error. */
#pragma once

#include "report/snapshot.h"
#include "report/tally.h"

void figures_of_shared_row(struct tally *tally, const struct row_tally *shared,
			   struct summary_row *out);
void figures_of_thread_row(struct tally *tally, const struct meter_tally *own,
			   struct summary_row *out);

/* Caps a row's high mark at that of the whole process, which may be the tighter bound. */
void figures_fit_into(struct summary_row *part, const struct summary_row *whole);

/* The half-width of a 95% interval. */
int64_t figures_error_of(double variance);
