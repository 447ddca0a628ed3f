/* One scrape: the series of every running process whose ledger the user may read. */
#pragma once

#include "cli/metrics/exposition.h"
#include "cli/metrics/outside.h"

struct scraper {
	long max_processes;
	long max_rows;
	long stats_every_seconds; /* 0 for never */
	bool insists;		  /* on figures that may stall a program */
	/* These are zeroed at first, and the owner releases them. */
	struct exposition last;
	struct outside_cache outside;
};

/* A ledger that cannot be read is left out, with a word on stderr. */
void scrape_print(struct scraper *scraper, FILE *out);
