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

/* These add one unless an earlier finding is about that memory. It may go before smaller ones. */
void find_memory_outside_heap(struct explanation *explanation);
void find_peak_outside_heap(struct explanation *explanation);

/* Always adds one: the answer if there is none yet, and otherwise the other large holders. */
void find_the_rest(struct explanation *explanation);

/* These are worth knowing, but are never the answer. */
void find_inherited(struct explanation *explanation);
void find_past_spike(struct explanation *explanation);
void find_realloc_in_peak(struct explanation *explanation);
void find_many_threads(struct explanation *explanation);
