/* One scrape: the series of every running process whose ledger the user may read. */
#pragma once

#include "cli/metrics/exposition.h"

struct scraper {
	long max_processes;
	long max_rows;
	long stats_every_seconds; /* 0 for never */
	struct exposition last;	  /* zeroed at first; the owner releases it */
};

/* A ledger that cannot be read is left out, with a word on stderr. */
void scrape_print(struct scraper *scraper, FILE *out);
