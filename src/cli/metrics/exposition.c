#include "cli/metrics/exposition.h"

#include <string.h>

#include "base/escape.h"
#include "base/os.h"
#include "cli/common/array.h"

/* By Prometheus's conventions, a name that ends in _total is a counter, and _seconds a time. */
static const struct metric_spec {
	const char *name; /* after heapledger_ */
	const char *help;
} metric_specs[METRIC_COUNT] = {
	[METRIC_LIVE_BYTES] = { "live_bytes", "Bytes that were requested and not yet freed." },
	[METRIC_LIVE_BLOCKS] = { "live_blocks", "Blocks that were allocated and not yet freed." },
	[METRIC_ORPHAN_BYTES] = { "orphan_bytes", "The live bytes that no live thread owns." },
	[METRIC_ALLOCATED_BYTES] = { "allocated_bytes_total", "Bytes ever requested." },
	[METRIC_ALLOCATED_BLOCKS] = { "allocated_blocks_total", "Blocks ever allocated." },
	[METRIC_FREED_BYTES] = { "freed_bytes_total", "Bytes ever freed, by whichever thread." },
	[METRIC_FREED_BLOCKS] = { "freed_blocks_total", "Blocks ever freed, by whichever thread." },
	[METRIC_POOL_PEAK] = { "pool_peak_bytes",
			       "The pool's most live bytes since the start or the last reset." },
	[METRIC_POOL_PEAK_ERROR] = { "pool_peak_error_bytes",
				     "The most by which the pool's peak may be too high." },
	[METRIC_POOL_GROWTH] = { "pool_growth_bytes_per_second",
				 "How fast the least that the pool holds is rising; 0 if steady." },
	[METRIC_INHERITED] = { "inherited_bytes",
			       "Bytes from before the fork that this process has not freed." },
	[METRIC_THREADS] = { "threads", "The pool's live threads." },
	[METRIC_THREADS_EXITED] = { "threads_exited_total",
				    "The pool's threads that have exited." },
	[METRIC_HANDOFF_BYTES] = { "handoff_bytes_total",
				   "Bytes of from_pool that another thread, of to_pool, freed." },
	[METRIC_HANDOFF_BLOCKS] = { "handoff_blocks_total",
				    "Blocks of from_pool that another thread, of to_pool, freed." },
	[METRIC_PEAK] = { "peak_bytes",
			  "The process's most live bytes since the start or the last reset." },
	[METRIC_PEAK_ERROR] = { "peak_error_bytes",
				"The most by which the process's peak may be too high." },
	[METRIC_LIVE_ERROR] = { "live_error_bytes",
				"The error of the live bytes: from sampling, or a busy read." },
	[METRIC_ESTIMATED] = { "estimated",
			       "1 in light mode, where heap figures rest on samples." },
	[METRIC_MAPPED] = { "mapped_bytes",
			    "Bytes that the program itself has mapped, resident or not." },
	[METRIC_RSS] = { "rss_bytes", "The kernel's resident set size." },
	[METRIC_RSS_PART] = { "rss_part_bytes",
			      "Resident memory by its owner, read from outside." },
	[METRIC_PSS] = { "pss_bytes",
			 "Resident memory with shared pages divided, so that it can be summed." },
	[METRIC_SWAP] = { "swap_bytes", "Memory that is swapped out." },
	[METRIC_RSS_PART_TIME] = { "rss_part_time_seconds",
				   "When the parts of RSS, the PSS and the swap were read." },
	[METRIC_WARNINGS] = { "warnings", "Warnings that 'heapledger report' shows." },
	[METRIC_START_TIME] = { "start_time_seconds", "When the process's ledger began." },
	[METRIC_INFO] = { "allocator_info", "The process's allocator, in the labels." },
	[METRIC_SAMPLE_TIME] = { "sample_time_seconds",
				 "When the allocator's figures were sampled." },
	[METRIC_RESIDENT] = { "resident_bytes", "Resident memory, split into estimated parts." },
	[METRIC_ALLOCATOR_ALLOCATED] = { "allocator_allocated_bytes",
					 "Bytes that the allocator has handed out." },
	[METRIC_ALLOCATOR_ACTIVE] = { "allocator_active_bytes",
				      "Bytes in the allocator's pages that are in use." },
	[METRIC_ALLOCATOR_MAPPED] = { "allocator_mapped_bytes",
				      "Bytes that the allocator has taken from the system." },
	[METRIC_ALLOCATOR_RESIDENT] = { "allocator_resident_bytes",
					"The most that the allocator may have resident." },
	[METRIC_ALLOCATOR_RETAINED] = { "allocator_retained_bytes",
					"Address space that the allocator keeps without pages." },
	[METRIC_ALLOCATOR_METADATA] = { "allocator_metadata_bytes",
					"Bytes of the allocator's own records." },
	[METRIC_PROCESSES] = { "processes",
			       "Running processes that were exported, omitted or unreadable." },
};

static bool is_counter(enum metric metric)
{
	return strstr(metric_specs[metric].name, "_total");
}

void exposition_label(struct writer *labels, const char *name, const char *value)
{
	char shown[LABEL_VALUE_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	/* The format could carry control characters, but it is also read at terminals. */
	escape_terminal(&out, value);
	writer_format(labels, "%s%s=\"", labels->length ? "," : "", name);
	for (const char *at = shown; *at; at++)
		writer_format(labels, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	writer_text(labels, "\"");
}

void exposition_add(struct exposition *exposition, struct metric_series series)
{
	array_add(exposition->series, exposition->count, series);
}

static int compare_series(const void *left, const void *right)
{
	const struct metric_series *a = left, *b = right;

	return a->metric != b->metric ? ORDER(a->metric, b->metric) : strcmp(a->labels, b->labels);
}

void exposition_finish(struct exposition *exposition)
{
	struct metric_series *series = exposition->series;
	size_t kept = 0;

	if (exposition->arena.failed)
		cli_must(NULL);
	array_sort(series, exposition->count, sizeof(*series), compare_series);
	for (size_t i = 0; i < exposition->count; i++) {
		if (kept && compare_series(&series[kept - 1], &series[i]) == 0)
			series[kept - 1].value += series[i].value;
		else
			series[kept++] = series[i];
	}
	exposition->count = kept;
}

/*
 * A reader never waits, so it can miss a batch of frees on its way between two threads. Prometheus
 * would take that dip for a restart, and count the whole of the counter again.
 */
void exposition_hold_counters(struct exposition *exposition, const struct exposition *earlier)
{
	for (size_t i = 0; earlier->count && i < exposition->count; i++) {
		struct metric_series *now = &exposition->series[i];
		const struct metric_series *before =
			bsearch(now, earlier->series, earlier->count, sizeof(*now), compare_series);

		if (before && before->start_ns == now->start_ns && before->value > now->value &&
		    is_counter(now->metric))
			now->value = before->value;
	}
}

void exposition_print(const struct exposition *exposition, FILE *out)
{
	for (size_t i = 0; i < exposition->count; i++) {
		const struct metric_series *series = &exposition->series[i];
		const struct metric_spec *spec = &metric_specs[series->metric];

		if (!i || series[-1].metric != series->metric)
			fprintf(out, "# HELP heapledger_%s %s\n# TYPE heapledger_%s %s\n",
				spec->name, spec->help, spec->name,
				is_counter(series->metric) ? "counter" : "gauge");
		fprintf(out, "heapledger_%s{%s} ", spec->name, series->labels);
		if (strstr(spec->name, "_seconds"))
			fprintf(out, "%.3f\n", (double)series->value / NS_PER_SECOND);
		else
			fprintf(out, "%ld\n", series->value);
	}
}

void exposition_release(struct exposition *exposition)
{
	free(exposition->series);
	arena_release(&exposition->arena);
	*exposition = (struct exposition){ 0 };
}
