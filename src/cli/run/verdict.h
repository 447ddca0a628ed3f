/* Says what the gates have found, on stderr. Call these after gates_finish. */
#pragma once

#include "cli/run/gates.h"
#include "cli/run/survivors.h"

struct verdict_style {
	bool with_passes; /* a line for each gate that has passed */
	bool with_stacks;
};

void verdict_print(const struct gates *gates, const struct survivors *survivors,
		   struct verdict_style style);

/* Prints a line of JSON: the snapshot with one more member, "gates", or for NULL only that. */
void verdict_print_json(const struct gates *gates, const struct survivors *survivors,
			const struct snapshot *snapshot);
