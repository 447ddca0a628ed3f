/* The stacks that a failed gate shows. They are written at once, so they outlive their snapshot. */
#pragma once

#include <jansson.h>

#include "cli/scan/at_exit.h"

struct blame {
	bool is_json, all_rows; /* set by the caller */
	struct arena arena;
	const char *text; /* escaped for a terminal; or NULL */
	json_t *stacks;	  /* an array, or NULL */
};

/* These find names, so only one thread at a time may call them. */
void blame_left_over(struct blame *blame, struct snapshot *snapshot, const struct left_over *left);

/* The stacks at the heap's peak, and if asked those of the mappings. */
void blame_peak(struct blame *blame, struct snapshot *snapshot, bool with_mappings);

void blame_release(struct blame *blame);
