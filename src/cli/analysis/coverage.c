/* The last known RSS, and how much of it the heap, the mappings and malloc's free memory cover. */

#include "base/os.h"
#include "cli/analysis/finders.h"
#include "report/stack_text.h"

/* RSS is read this soon after the heap has risen by an eighth. */
#define READING_LAG_NS NS_PER_SECOND

static double heap_at_peak(const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);

	return known(total->high_bytes) - known(total->high_realloc_bytes) +
	       known(total->inherited_bytes) + known(total->inherited_free_bytes);
}

double freed_since_peak(const struct verdict *verdict)
{
	return fmax(heap_at_peak(verdict->snapshot) - verdict->coverage.heap, 0);
}

double freed_by_threads(const struct snapshot *snapshot)
{
	double freed = 0;

	table_each(const struct summary_row, thread, snapshot, TABLE_THREAD)
		freed += known(thread->high_bytes) - known(thread->current_bytes);
	/* A thread that has exited has no row, but can have held no more than its pool. */
	table_each(const struct summary_row, pool, snapshot, TABLE_POOL)
		freed += fmin(known(pool->threads_exited) *
				      (known(pool->high_bytes) - known(pool->current_bytes)),
			      known(pool->bytes_free));
	return snapshot_uses_allocator(snapshot, "glibc") ? freed : 0;
}

/*
 * The ledger does not know which pages of a mapping were touched. But where the heap's peak
 * explains that of RSS, the mappings had little then, and have since gained no more than they or
 * RSS rose.
 */
static double most_resident_in_mappings(const struct verdict *verdict, int64_t time_ns)
{
	struct snapshot *snapshot = verdict->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	struct series sum = series_mapped(snapshot);
	struct series resident = series_find(snapshot, SERIES_RESIDENT);
	double mapped = fmax(known(total->mapped_bytes),
			     known(series_highest_between(sum, time_ns, time_ns + 1)));
	double at_peak = fmax(known(total->high_resident_bytes) - heap_at_peak(snapshot), 0);
	struct series until_peak = series_until(verdict->heap, total->high_ns + 1);
	int64_t after_ns = until_peak.count ? until_peak.epochs[until_peak.count - 1].end_ns : 0;
	double since = fmax(known(series_rise_since(sum, after_ns)),
			    known(series_rise_since(resident, after_ns + READING_LAG_NS)));

	/* A peak that RSS never reached was of blocks that were not touched, and proves nothing. */
	if (known(total->high_resident_bytes) < 0.9 * heap_at_peak(snapshot) || snapshot->reset_ns)
		return mapped;
	return fmin(mapped, at_peak + since);
}

/* The library's own memory counts too, and is large where every block has a stack. */
double overhead_of(const struct snapshot *snapshot, double blocks)
{
	enum { STACK_BYTES = 320, SAMPLE_BYTES = 64 };

	return blocks *
		       (BLOCK_OVERHEAD_BYTES + (stack_text_is_exact(snapshot) ? SAMPLE_BYTES : 0)) +
	       (double)stack_count(snapshot) * STACK_BYTES;
}

static struct coverage measured(const struct snapshot *snapshot)
{
	const struct resident_row *parts = snapshot->tables[TABLE_RESIDENT].rows;
	const struct resident_details *details = snapshot->resident_details;
	double blocks = known(snapshot_global(snapshot)->current_count) +
			known(snapshot_global(snapshot)->inherited_count);
	double unused = known(parts[PART_HEAP_UNUSED].bytes);
	double rounding = details ? known(details->overhead_bytes) :
				    fmin(blocks * BLOCK_OVERHEAD_BYTES / 2, unused);

	return (struct coverage){ .resident = known(resident_sum_of_parts(snapshot)),
				  .heap = known(parts[PART_HEAP_BLOCKS].bytes),
				  .overhead = known(parts[PART_HEAPLEDGER].bytes) + rounding,
				  .mappings = known(parts[PART_MAPPINGS].bytes),
				  .unused = unused - rounding,
				  .is_measured = true };
}

static struct coverage estimated(const struct verdict *verdict)
{
	const struct snapshot *snapshot = verdict->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	struct series global = series_find(snapshot, SERIES_GLOBAL);
	struct coverage parts = { .resident = known(total->resident_bytes) };
	double heap = known(total->current_bytes), left = parts.resident;
	double blocks = known(total->current_count) + known(total->inherited_count);

	if (global.count && total->resident_ns < verdict->end_ns)
		heap = known(
			series_highest_between(global, total->resident_ns, total->resident_ns + 1));
	left -= parts.heap = fmin(heap + known(total->inherited_bytes), left);
	left -= parts.overhead = fmin(overhead_of(snapshot, blocks), left);
	left -= parts.mappings = fmin(most_resident_in_mappings(verdict, total->resident_ns), left);
	/* Without the record of mappings, those cannot be told from what malloc keeps. */
	if (total->mapped_bytes != FIGURE_NULL)
		parts.unused =
			fmin(fmax(heap_at_peak(snapshot) - parts.heap, freed_by_threads(snapshot)),
			     left);
	return parts;
}

struct coverage coverage_of(const struct verdict *verdict)
{
	const struct snapshot *snapshot = verdict->snapshot;
	struct coverage parts =
		resident_is_from_outside(snapshot) ? measured(snapshot) : estimated(verdict);

	table_each(const struct stack_row, object, snapshot, TABLE_OBJECTS)
		parts.objects += known(object->current_bytes) + known(object->inherited_bytes);
	parts.objects = fmin(parts.objects, parts.mappings);
	return parts;
}
