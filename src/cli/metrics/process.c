#include "cli/metrics/process.h"

#include <string.h>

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
static void add(struct exporter *exporter, enum metric metric, int64_t value)
{
	if (value != FIGURE_NULL)
		exposition_add(exporter->exposition,
			       (struct metric_series){ metric, exporter->labels, value,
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
	add(exporter, METRIC_LIVE_BYTES, row->current_bytes);
	add(exporter, METRIC_LIVE_BLOCKS, row->current_count);
	add(exporter, METRIC_ORPHAN_BYTES, row->orphan_bytes);
	add(exporter, METRIC_ALLOCATED_BYTES, row->lifetime_bytes_alloc);
	add(exporter, METRIC_ALLOCATED_BLOCKS, row->lifetime_count_alloc);
	add(exporter, METRIC_FREED_BYTES, row->lifetime_bytes_free);
	add(exporter, METRIC_FREED_BLOCKS, row->lifetime_count_free);
}

static void add_pool_row(struct exporter *exporter, const struct summary_row *row)
{
	const char *pool = pool_label(exporter, row->pool);

	set_labels(exporter, (struct label){ "pool", pool }, NO_LABEL);
	add(exporter, METRIC_THREADS, row->threads_live);
	add(exporter, METRIC_THREADS_EXITED, row->threads_exited);
	if (snapshot_is_forked(exporter->snapshot))
		add(exporter, METRIC_INHERITED, row->inherited_bytes);
	/* A sum of peaks is no peak. */
	if (!strcmp(pool, OVERFLOW_NAME))
		return;
	add(exporter, METRIC_POOL_PEAK, row->high_bytes);
	add(exporter, METRIC_POOL_PEAK_ERROR, row->high_bytes_error);
}

/* A pool whose trend is not known has no series, and neither have those in "(other)". */
static void add_trend_row(struct exporter *exporter, const struct trend_row *row)
{
	if (row->scope != SERIES_POOL || !row->name || row->trend == TREND_UNKNOWN ||
	    !strcmp(pool_label(exporter, row->name), OVERFLOW_NAME))
		return;
	set_labels(exporter, (struct label){ "pool", row->name }, NO_LABEL);
	add(exporter, METRIC_POOL_GROWTH,
	    row->trend != TREND_GROWING ? 0 : row->growth_bytes_per_second);
}

/* A snapshot has every handoff, in the order of their making. */
static void add_handoff_row(struct exporter *exporter, const struct handoff_row *row, size_t index)
{
	bool named = index < exporter->max_rows;

	set_labels(exporter, (struct label){ "from_pool", named ? row->from_pool : OVERFLOW_NAME },
		   (struct label){ "to_pool", named ? row->to_pool : OVERFLOW_NAME });
	add(exporter, METRIC_HANDOFF_BYTES, row->lifetime_bytes);
	add(exporter, METRIC_HANDOFF_BLOCKS, row->lifetime_count);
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
	add(exporter, METRIC_PEAK, snapshot_global(snapshot)->high_bytes);
	add(exporter, METRIC_PEAK_ERROR, snapshot_global(snapshot)->high_bytes_error);
	add(exporter, METRIC_LIVE_ERROR, snapshot_global(snapshot)->current_bytes_error);
	add(exporter, METRIC_ESTIMATED, snapshot_is_light(snapshot));
	add(exporter, METRIC_MAPPED, snapshot_global(snapshot)->mapped_bytes);
	add(exporter, METRIC_RSS, exporter->process->rss_bytes);
	add(exporter, METRIC_WARNINGS, (int64_t)snapshot->warning_count);
	add(exporter, METRIC_START_TIME, exporter->process->start_ns);
	set_labels(exporter, variable_label(snapshot, "allocator"),
		   variable_label(snapshot, "allocator_version"));
	add(exporter, METRIC_INFO, 1);
}

static void add_allocator_stats(struct exporter *exporter)
{
	const struct table *tables = exporter->snapshot->tables;
	const struct malloc_summary_row *allocator = tables[TABLE_MALLOC_SUMMARY].rows;

	set_labels(exporter, NO_LABEL, NO_LABEL);
	add(exporter, METRIC_SAMPLE_TIME, exporter->process->stats_ns);
	add(exporter, METRIC_ALLOCATOR_ALLOCATED, allocator->allocated);
	add(exporter, METRIC_ALLOCATOR_ACTIVE, allocator->active);
	add(exporter, METRIC_ALLOCATOR_MAPPED, allocator->mapped);
	add(exporter, METRIC_ALLOCATOR_RESIDENT, allocator->resident);
	add(exporter, METRIC_ALLOCATOR_RETAINED, allocator->retained);
	add(exporter, METRIC_ALLOCATOR_METADATA, allocator->metadata);
}

static void add_parts(struct exporter *exporter, enum metric metric,
		      const struct resident_row *parts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		set_labels(exporter, (struct label){ "part", parts[i].part }, NO_LABEL);
		add(exporter, metric, parts[i].bytes);
	}
}

/* The four parts are made from the seven if it can be done, since the library's are a guess. */
static void add_resident(struct exporter *exporter)
{
	const struct outside_figures *outside = &exporter->process->outside;
	struct resident_row folded[RESIDENT_PARTS];

	if (resident_fold(exporter->snapshot, folded))
		add_parts(exporter, METRIC_RESIDENT, folded, RESIDENT_PARTS);
	if (!outside->has_parts)
		return;
	add_parts(exporter, METRIC_RSS_PART, outside->parts, OUTSIDE_PARTS);
	set_labels(exporter, NO_LABEL, NO_LABEL);
	add(exporter, METRIC_PSS, outside->pss_bytes);
	add(exporter, METRIC_SWAP, outside->swap_bytes);
	add(exporter, METRIC_RSS_PART_TIME, outside->time_ns);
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
