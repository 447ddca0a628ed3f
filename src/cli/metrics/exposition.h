/* A set of series in Prometheus's text format. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/writer.h"
#include "ledger/format.h"

/* Room for any of a ledger's names, with every byte spelled as \xNN. */
enum { LABEL_VALUE_BYTES = 4 * NAME_BYTES + 1 };

/* By Prometheus's conventions, a name that ends in _total is a counter, and _seconds a time. */
struct metric_series {
	const char *name; /* after heapledger_ */
	const char *help;
	const char *labels; /* what goes between the braces */
	int64_t value;	    /* a time is in nanoseconds */
	int64_t start_ns;   /* of its process: tells it from a later one with the same labels */
};

/* Zeroed, it is empty. */
struct exposition {
	struct metric_series *series;
	size_t count;
	struct arena arena; /* for the labels */
};

/* Appends name="value" to a list of labels. The value is UTF-8, and at most a name's length. */
void exposition_label(struct writer *labels, const char *name, const char *value);

/* Sorts the series, and adds up those with the same name and labels. */
void exposition_finish(struct exposition *exposition);

/* Raises any counter that is below its value in an earlier exposition. Both are finished. */
void exposition_hold_counters(struct exposition *exposition, const struct exposition *earlier);

void exposition_print(const struct exposition *exposition, FILE *out);
void exposition_release(struct exposition *exposition);
