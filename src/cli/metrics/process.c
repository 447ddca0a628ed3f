#include "cli/metrics/process.h"

#include <string.h>

#include "cli/common/array.h"
#include "ledger/records.h"
#include "report/resident_parts.h"
#include "report/tables.h"

struct exporter {
	struct exposition *exposition;
	const struct process *process;
	const struct snapshot *snapshot;
	size_t max_rows;
	const char *labels; /* of the series being added */
};

struct label {
	const char *name, *value;
};

#define NO_LABEL ((struct label){ 0 })

static void set_labels(struct exporter *exporter, struct label first, struct label second)
{
	char text[4 * (2 * LABEL_VALUE_BYTES + 32)];
	struct writer labels = writer_fixed(text, sizeof(text));

	exposition_label(&labels, "program", exporter->snapshot->command);
	writer_format(&labels, ",pid=\"%ld\"", exporter->process->pid);
	if (first.name)
		exposition_label(&labels, first.name, first.value);
	if (second.name)
		exposition_label(&labels, second.name, second.value);
	exporter->labels = arena_text(&exporter->exposition->arena, text);
}

/* What is not known has no series, rather than a false 0. */
static void add(struct exporter *exporter, const char *name, int64_t value, const char *help)
{
	if (value != FIGURE_NULL)
		array_add(exporter->exposition->series, exporter->exposition->count,
			  (struct metric_series){ name, help, exporter->labels, value,
						  exporter->process->start_ns });
}

static const char *pool_label(const struct exporter *exporter, const char *pool)
{
	const struct table *pools = &exporter->snapshot->tables[TABLE_POOL];
	const struct summary_row *rows = pools->rows;

	for (size_t i = 0; i < pools->count && rows[i].ordinal < exporter->max_rows; i++)
		if (!strcmp(rows[i].pool, pool))
			return pool;
	return OVERFLOW_NAME;
}

static void add_event_row(struct exporter *exporter, const struct summary_row *row)
{
	bool named = row->ordinal < exporter->max_rows;

	set_labels(exporter, (struct label){ "pool", pool_label(exporter, row->pool) },
		   (struct label){ "event", named ? row->event_name : OVERFLOW_NAME });
	add(exporter, "live_bytes", row->current_bytes,
	    "Bytes that were requested and not yet freed.");
	add(exporter, "live_blocks", row->current_count,
	    "Blocks that were allocated and not yet freed.");
	add(exporter, "orphan_bytes", row->orphan_bytes,
	    "The live bytes that no live thread owns.");
	add(exporter, "allocated_bytes_total", row->lifetime_bytes_alloc, "Bytes ever requested.");
	add(exporter, "allocated_blocks_total", row->lifetime_count_alloc,
	    "Blocks ever allocated.");
	add(exporter, "freed_bytes_total", row->lifetime_bytes_free,
	    "Bytes ever freed, by whichever thread.");
	add(exporter, "freed_blocks_total", row->lifetime_count_free,
	    "Blocks ever freed, by whichever thread.");
}

static void add_pool_row(struct exporter *exporter, const struct summary_row *row)
{
	const char *pool = pool_label(exporter, row->pool);

	set_labels(exporter, (struct label){ "pool", pool }, NO_LABEL);
	add(exporter, "threads", row->threads_live, "The pool's live threads.");
	add(exporter, "threads_exited_total", row->threads_exited,
	    "The pool's threads that have exited.");
	if (snapshot_is_forked(exporter->snapshot))
		add(exporter, "inherited_bytes", row->inherited_bytes,
		    "Bytes from before the fork that this process has not freed.");
	/* A sum of peaks is no peak. */
	if (!strcmp(pool, OVERFLOW_NAME))
		return;
	add(exporter, "pool_peak_bytes", row->high_bytes,
	    "The pool's most live bytes since the start or the last reset.");
	add(exporter, "pool_peak_error_bytes", row->high_bytes_error,
	    "The most by which the pool's peak may be too high.");
}

/* A pool whose trend is not known has no series, and neither have those in "(other)". */
static void add_trend_row(struct exporter *exporter, const struct trend_row *row)
{
	if (row->scope != SERIES_POOL || !row->name || row->trend == TREND_UNKNOWN ||
	    !strcmp(pool_label(exporter, row->name), OVERFLOW_NAME))
		return;
	set_labels(exporter, (struct label){ "pool", row->name }, NO_LABEL);
	add(exporter, "pool_growth_bytes_per_second",
	    row->trend != TREND_GROWING ? 0 : row->growth_bytes_per_second,
	    "How fast the least that the pool holds is rising; 0 if steady.");
}

/* A snapshot has every handoff, in the order of their making. */
static void add_handoff_row(struct exporter *exporter, const struct handoff_row *row, size_t index)
{
	bool named = index < exporter->max_rows;

	set_labels(exporter, (struct label){ "from_pool", named ? row->from_pool : OVERFLOW_NAME },
		   (struct label){ "to_pool", named ? row->to_pool : OVERFLOW_NAME });
	add(exporter, "handoff_bytes_total", row->lifetime_bytes,
	    "Bytes of from_pool that another thread, of to_pool, freed.");
	add(exporter, "handoff_blocks_total", row->lifetime_count,
	    "Blocks of from_pool that another thread, of to_pool, freed.");
}

/* A variable may be longer than a name, but no true allocator's is. */
static struct label variable_label(const struct snapshot *snapshot, const char *name)
{
	const char *value = table_variable(snapshot, name);

	return (struct label){ name, value && strlen(value) < NAME_BYTES ? value : "" };
}

static void add_totals(struct exporter *exporter)
{
	const struct snapshot *snapshot = exporter->snapshot;

	set_labels(exporter, NO_LABEL, NO_LABEL);
	add(exporter, "peak_bytes", snapshot_global(snapshot)->high_bytes,
	    "The process's most live bytes since the start or the last reset.");
	add(exporter, "peak_error_bytes", snapshot_global(snapshot)->high_bytes_error,
	    "The most by which the process's peak may be too high.");
	add(exporter, "live_error_bytes", snapshot_global(snapshot)->current_bytes_error,
	    "The error of the live bytes: from sampling, or a busy read.");
	add(exporter, "estimated", snapshot_is_light(snapshot),
	    "1 in light mode, where heap figures rest on samples.");
	add(exporter, "attached", snapshot_is_attached(snapshot),
	    "1 if the figures cover only what was allocated since attach.");
	add(exporter, "mapped_bytes", snapshot_global(snapshot)->mapped_bytes,
	    "Bytes that the program itself has mapped, resident or not.");
	add(exporter, "rss_bytes", exporter->process->rss_bytes, "The kernel's resident set size.");
	add(exporter, "warnings", (int64_t)snapshot->warning_count,
	    "Warnings that 'heapledger report' shows.");
	add(exporter, "start_time_seconds", exporter->process->start_ns,
	    "When the process's ledger began.");
	set_labels(exporter, variable_label(snapshot, "allocator"),
		   variable_label(snapshot, "allocator_version"));
	add(exporter, "allocator_info", 1, "The process's allocator, in the labels.");
}

static void add_allocator_stats(struct exporter *exporter)
{
	const struct table *tables = exporter->snapshot->tables;
	const struct malloc_summary_row *allocator = tables[TABLE_MALLOC_SUMMARY].rows;

	set_labels(exporter, NO_LABEL, NO_LABEL);
	add(exporter, "sample_time_seconds", exporter->process->stats_ns,
	    "When the allocator's figures were sampled.");
	add(exporter, "allocator_allocated_bytes", allocator->allocated,
	    "Bytes that the allocator has handed out.");
	add(exporter, "allocator_active_bytes", allocator->active,
	    "Bytes in the allocator's pages that are in use.");
	add(exporter, "allocator_mapped_bytes", allocator->mapped,
	    "Bytes that the allocator has taken from the system.");
	add(exporter, "allocator_resident_bytes", allocator->resident,
	    "The most that the allocator may have resident.");
	add(exporter, "allocator_retained_bytes", allocator->retained,
	    "Address space that the allocator keeps without pages.");
	add(exporter, "allocator_metadata_bytes", allocator->metadata,
	    "Bytes of the allocator's own records.");
}

/* The four parts are made from the seven if it can be done, since the library's are a guess. */
static void add_resident(struct exporter *exporter)
{
	const struct outside_figures *outside = &exporter->process->outside;
	struct table parts = outside->has_parts ?
				     (struct table){ (void *)outside->parts, OUTSIDE_PARTS } :
				     exporter->snapshot->tables[TABLE_RESIDENT];
	struct resident_row folded[RESIDENT_PARTS];

	if (!resident_fold(parts, folded))
		return;
	array_each(part, folded, RESIDENT_PARTS) {
		set_labels(exporter, (struct label){ "part", part->part }, NO_LABEL);
		add(exporter, "resident_bytes", part->bytes,
		    "Resident memory, split into estimated parts.");
	}
	if (!outside->has_parts)
		return;
	array_each(part, outside->parts, OUTSIDE_PARTS) {
		set_labels(exporter, (struct label){ "part", part->part }, NO_LABEL);
		add(exporter, "rss_part_bytes", part->bytes,
		    "Resident memory by its owner, read from outside.");
	}
	set_labels(exporter, NO_LABEL, NO_LABEL);
	add(exporter, "pss_bytes", outside->pss_bytes,
	    "Resident memory with shared pages divided, so that it can be summed.");
	add(exporter, "swap_bytes", outside->swap_bytes, "Memory that is swapped out.");
	add(exporter, "rss_part_time_seconds", outside->time_ns,
	    "When the parts of RSS, the PSS and the swap were read.");
}

void process_export(struct exposition *exposition, const struct process *process,
		    const struct snapshot *snapshot, size_t max_rows)
{
	struct exporter exporter = { exposition, process, snapshot, max_rows, NULL };

	for (size_t i = 0; i < snapshot->tables[TABLE_POOL_BY_EVENT].count; i++)
		add_event_row(&exporter, table_row(snapshot, TABLE_POOL_BY_EVENT, i));
	for (size_t i = 0; i < snapshot->tables[TABLE_POOL].count; i++)
		add_pool_row(&exporter, table_row(snapshot, TABLE_POOL, i));
	for (size_t i = 0; i < snapshot->tables[TABLE_HANDOFFS].count; i++)
		add_handoff_row(&exporter, table_row(snapshot, TABLE_HANDOFFS, i), i);
	for (size_t i = 0; i < snapshot->tables[TABLE_TRENDS].count; i++)
		add_trend_row(&exporter, table_row(snapshot, TABLE_TRENDS, i));
	add_totals(&exporter);
	add_resident(&exporter);
	if (process->stats_ns > 0)
		add_allocator_stats(&exporter);
}
