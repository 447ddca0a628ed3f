/* Each of these looks for one kind of answer, and adds a finding only if the evidence is there. */
#pragma once

#include "cli/explain/explanation.h"

/* How it ended, and what its cgroup tells. It fills `opening` and `cgroup`, and comes first. */
void describe_life(struct explanation *explanation);

void find_piling_threads(struct explanation *explanation);
void find_growth(struct explanation *explanation);
void find_doubling_array(struct explanation *explanation);
void find_final_spike(struct explanation *explanation);
void find_growing_mappings(struct explanation *explanation);
void find_unused_heap(struct explanation *explanation);

/* Adds one only if there is no answer yet. */
void find_memory_outside_heap(struct explanation *explanation);

/* Always adds one: the answer if there is none yet, and otherwise the other large holders. */
void find_the_rest(struct explanation *explanation);

/* These are worth knowing, but are never the answer. */
void find_inherited(struct explanation *explanation);
void find_past_spike(struct explanation *explanation);
void find_realloc_in_peak(struct explanation *explanation);
void find_many_threads(struct explanation *explanation);

/* What follows is shared between finders. */

/*
 * The last known RSS, and the bytes of it that each part took. Without `has_parts` these are upper
 * bounds: what there was at that time, as far as it fits. All are 0 if no RSS is known.
 */
struct coverage {
	double resident, heap, overhead, mappings;
};

struct coverage resident_coverage(const struct explanation *explanation);

/* The sum of the mappings that have a history, in the epochs of the global series. */
struct series mappings_series(const struct explanation *explanation);

/* By resident bytes where those are known, and otherwise by mapped bytes. */
void mappings_offer_largest(const struct explanation *explanation, struct finding *finding,
			    int64_t least_bytes);

/* Gives the next step that suits the finding's first holder. */
void mappings_advise(const struct explanation *explanation, struct finding *finding);
