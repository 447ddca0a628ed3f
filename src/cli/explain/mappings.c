/* What the program took by mmap or sbrk: whether it grew, and who holds it. */
#include "cli/explain/mappings.h"

#include <string.h>

#include "base/os.h"
#include "cli/explain/finders.h"
#include "report/mapping_sum.h"

enum { PYTHON_ARENA_BYTES = 256 << 10 };

struct series mappings_series(const struct explanation *explanation)
{
	return mapping_sum(explanation->snapshot, &explanation->snapshot->arena);
}

/* An extension module, such as numpy or mmap, has "cpython" in its name. */
static bool is_python(const struct module_row *module)
{
	const char *name = module && module->module ? basename(module->module) : "";

	return !strncmp(name, "python", 6) || !strncmp(name, "libpython", 9);
}

static bool is_python_arena(const struct mapping_row *row)
{
	return row->stack.depth && is_python(row->stack.frames[0]->module) && row->kind &&
	       !strcmp(row->kind, "anonymous") && row->mapped_bytes % PYTHON_ARENA_BYTES == 0;
}

static bool runs_python(const struct snapshot *snapshot)
{
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_MODULES].count; i++)
		if (is_python(&modules[i]))
			return true;
	return snapshot->command && !strncmp(snapshot->command, "python", 6);
}

bool mappings_advise_on_python(const struct explanation *explanation, struct finding *finding)
{
	const struct mapping_row *first = finding->holder_count ? finding->holders->mapping : NULL;

	if (first ? !is_python_arena(first) : !runs_python(explanation->snapshot))
		return false;
	say(&finding->text,
	    first ? "These are Python's arenas, which hold its small objects." :
		    "Python keeps its small objects in arenas that it maps itself.");
	say(&finding->next_step,
	    "Run it with PYTHONMALLOC=malloc, so that each object is a block with its own stack. For lines of Python, use tracemalloc.");
	return true;
}

void mappings_advise(const struct explanation *explanation, struct finding *finding)
{
	if (mappings_advise_on_python(explanation, finding))
		return;
	say(&finding->next_step,
	    "Find what should unmap the first stack's pages. If they are a runtime's own heap, use that runtime's tools. For all mappings:");
	say(&finding->next_command, "heapledger profile top %s --figure %s", explanation->target,
	    explanation->has_parts ? "resident-bytes" : "mapped-bytes");
}

void mappings_offer_highest(const struct explanation *explanation, struct finding *finding,
			    int64_t least_bytes)
{
	for (struct series series = { 0 }; series_next(explanation->snapshot, &series);) {
		if (series.epochs->scope != SERIES_MAPPING)
			continue;
		struct holder holder = holder_of_series(explanation->snapshot, series);

		holder.bytes = series_highest_between(series, 0, INT64_MAX);
		holder.rank = (double)holder.bytes;
		holder.measure = HELD_AT_PEAK;
		holder.trend.kind = TREND_UNKNOWN;
		if (holder.mapping && holder.bytes >= least_bytes)
			finding_offer(finding, holder);
	}
}

void mappings_offer_largest(const struct explanation *explanation, struct finding *finding,
			    int64_t least_bytes)
{
	const struct table *table = &explanation->snapshot->tables[TABLE_MAPPINGS];
	const struct mapping_row *rows = table->rows;

	for (const struct mapping_row *row = rows; row < rows + table->count; row++) {
		int64_t bytes = row->resident_bytes != FIGURE_NULL ? row->resident_bytes :
								     row->mapped_bytes;

		if (bytes < least_bytes)
			continue;
		struct holder holder = holder_of_mapping(explanation->snapshot, row);

		holder.rank = (double)bytes;
		finding_offer(finding, holder);
	}
}

/* Address space that nobody has touched costs no memory, so only this much of the growth counts. */
static int64_t grown_in_memory(const struct explanation *explanation, struct trend trend,
			       int64_t resident_bytes)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	int64_t most = resident_bytes != FIGURE_NULL ? resident_bytes : total->high_resident_bytes;

	if (trend.kind != TREND_GROWING)
		return 0;
	return most != FIGURE_NULL && most < trend.grown_bytes ? most : trend.grown_bytes;
}

static bool matters(const struct explanation *explanation, int64_t grown_bytes)
{
	return grown_bytes >= MAPPING_SUM_LEAST_GROWN_BYTES &&
	       grown_bytes >= explanation->heap_bytes / 100;
}

static void offer_growing(const struct explanation *explanation, struct finding *finding)
{
	for (struct series series = { 0 }; series_next(explanation->snapshot, &series);) {
		if (series.epochs->scope != SERIES_MAPPING)
			continue;
		struct holder holder = holder_of_series(explanation->snapshot, series);

		if (!holder.mapping ||
		    !matters(explanation, grown_in_memory(explanation, holder.trend,
							  holder.mapping->resident_bytes)))
			continue;
		holder.rank = (double)holder.trend.bytes_per_second;
		finding_offer(finding, holder);
	}
}

/* Offers the stacks that have their part in the growth of the sum, but do not grow by themselves.
 */
static bool offer_risen(const struct explanation *explanation, struct finding *finding,
			struct trend whole)
{
	int64_t middle_ns = whole.since_ns / 2 + explanation->end_ns / 2;
	double seconds = (double)(explanation->end_ns - middle_ns) / NS_PER_SECOND;
	bool has_offered = false;

	for (struct series series = { 0 }; series_next(explanation->snapshot, &series);) {
		if (series.epochs->scope != SERIES_MAPPING)
			continue;
		struct holder holder = holder_of_series(explanation->snapshot, series);
		/* The earlier half may hold what the program mapped once, at its start. */
		int64_t risen = holder.bytes - series_lowest_since(series, middle_ns);

		if (!holder.mapping || holder.trend.kind == TREND_GROWING ||
		    risen <= whole.grown_bytes / 100)
			continue;
		holder.trend = (struct trend){ .kind = TREND_UNKNOWN };
		holder.rank = (double)risen / seconds;
		finding_offer(finding, holder);
		has_offered = true;
	}
	return has_offered;
}

static double rate_of_holders(const struct finding *finding)
{
	double sum = 0;

	for (size_t i = 0; i < finding->holder_count; i++)
		sum += finding->holders[i].rank;
	return sum;
}

void find_growing_mappings(struct explanation *explanation)
{
	struct trend whole = trend_of(mappings_series(explanation), TREND_COUNTED_ERROR_BYTES);
	int64_t resident = explanation_part(explanation, PART_MAPPINGS);
	int64_t mapped = snapshot_global(explanation->snapshot)->mapped_bytes;
	bool whole_grows = matters(explanation, grown_in_memory(explanation, whole, resident));
	struct finding *finding = explanation_add(explanation, "mapping_growth");

	offer_growing(explanation, finding);
	if (!whole_grows && !finding->holder_count) {
		explanation->finding_count--;
		return;
	}
	struct trend trend = whole_grows ? whole : finding->holders->trend;

	bool is_spread = whole_grows &&
			 rate_of_holders(finding) < (double)whole.bytes_per_second * 2 / 3 &&
			 offer_risen(explanation, finding, trend);

	if (!finding->holder_count)
		mappings_offer_largest(explanation, finding, trend.grown_bytes / 100);
	finding->bytes = grown_in_memory(explanation, trend, resident);
	if (mapped != FIGURE_NULL && finding->bytes > mapped)
		finding->bytes = mapped;
	finding->since_ns = trend.since_ns;
	finding->bytes_per_second = trend.bytes_per_second;
	say_growth(explanation, finding,
		   whole_grows ? "What it maps by mmap or sbrk, outside the heap," :
				 "One of its mappings, outside the heap,",
		   trend, mapped);
	if (is_spread)
		say(&finding->text, "It is spread over several stacks.");
	if (grown_in_memory(explanation, trend, resident) < trend.grown_bytes / 2)
		say(&finding->text, "Only %s of that %s resident.",
		    human_bytes(finding->bytes).text,
		    resident != FIGURE_NULL ? "is" : "or less was");
	mappings_advise(explanation, finding);
}
