#include "cli/explain/coverage.h"

#include <string.h>

#include "cli/explain/mappings.h"
#include "report/tables.h"

struct coverage coverage_of(const struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	int64_t time_ns = total->resident_ns;
	struct coverage coverage = { .resident = known(total->resident_bytes) };
	double heap = known(explanation->heap_bytes), mapped = known(total->mapped_bytes);

	if (explanation->has_parts) {
		coverage.heap = known(explanation_part(explanation, PART_HEAP_BLOCKS));
		coverage.mappings = known(explanation_part(explanation, PART_MAPPINGS));
		coverage.overhead = known(explanation_part(explanation, PART_HEAPLEDGER)) +
				    known(explanation->details.overhead_bytes);
		return coverage;
	}
	if (explanation->global.count && time_ns < explanation->end_ns) {
		heap = known(series_highest_between(explanation->global, time_ns, time_ns + 1));
		mapped = fmax(mapped, known(series_highest_between(mappings_series(explanation),
								   time_ns, time_ns + 1)));
	}
	coverage.heap = fmin(heap + known(total->inherited_bytes), coverage.resident);
	coverage.overhead = fmin(BLOCK_OVERHEAD_BYTES * (known(total->current_count) +
							 known(total->inherited_count)),
				 coverage.resident - coverage.heap);
	coverage.mappings = fmin(mapped, coverage.resident - coverage.heap - coverage.overhead);
	return coverage;
}

bool coverage_has_whole_heap(const struct explanation *explanation)
{
	const struct snapshot *snapshot = explanation->snapshot;
	const char *forked = table_variable(snapshot, "forked");

	return !table_variable(snapshot, "heap_hidden") &&
	       (!forked || strcmp(forked, "ON") != 0 ||
		snapshot_global(snapshot)->inherited_bytes != FIGURE_NULL);
}
