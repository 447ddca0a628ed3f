/* Seeded series of known shape, in epochs that are merged as the ledger merges its own. */
#pragma once

#include "cli/trend/trend.h"

struct recipe;

struct family {
	const char *name;
	void (*choose)(struct recipe *recipe);
	bool leaks;
};

/* Ends with one that has no name. */
extern const struct family families[];

struct errors {
	long verdicts; /* false alarms, or missed leaks */
	long rates;    /* leaks that were found, with a rate that is off by over a quarter */
};

/* Judges so many series of the family, with the seeds from 0 on. */
struct errors synthetic_errors(const struct family *family, long runs);
