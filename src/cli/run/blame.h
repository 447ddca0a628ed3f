/* The stacks that a failed gate shows. They are copies, so they outlive their snapshot. */
#pragma once

#include <jansson.h>

#include "report/snapshot.h"

struct blamed_stack {
	int64_t bytes;
	int64_t count;	 /* FIGURE_NULL at a peak */
	bool is_mapping; /* then `bytes` is the most that it had mapped at once */
	bool is_estimated;
	const char *pool;
	const char *shown_frames, *all_frames; /* lines of text; empty for "(other)" */
	json_t *frames;			       /* an array, innermost first */
	json_t *charged;		       /* one of those, or NULL */
	const char *suppression;	       /* a leak: line; NULL at a peak */
};

struct blame {
	struct blamed_stack *stacks; /* largest first */
	size_t count;
	struct arena arena;
};

/* These fill a zeroed blame. They find names, so only one thread at a time may call them. */
void blame_leaks(struct blame *blame, struct snapshot *snapshot, const struct stack_row **rows,
		 size_t count);
void blame_peak(struct blame *blame, struct snapshot *snapshot);

/* The stacks at the heap's peak, together with those of the mappings. */
void blame_resident(struct blame *blame, struct snapshot *snapshot);

/* Prints the largest stacks on stderr, and the lines that would suppress them. */
void blame_print(const struct blame *blame, bool all_rows);

json_t *blame_to_json(const struct blame *blame);

void blame_release(struct blame *blame);
