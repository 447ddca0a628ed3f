/* Turns a row's sums and marks into MySQL's ten columns and the error. The second half. */
#pragma once

#include "report/snapshot.h"
#include "report/tally.h"

void figures_of_shared_row(struct tally *tally, const struct row_tally *shared,
			   struct summary_row *out);
void figures_of_thread_row(struct tally *tally, const struct meter_tally *own,
			   struct summary_row *out);

/* No part ever held more than the whole, whose high mark may be the sharper one. */
void figures_fit_into(struct summary_row *part, const struct summary_row *whole);
