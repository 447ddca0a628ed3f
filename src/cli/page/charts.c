#include "cli/page/charts.h"

#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "base/texts.h"
#include "cli/common/array.h"
#include "cli/page/document.h"
#include "report/stack_text.h"
#include "report/tables.h"

/* The epochs of a sum are equal, except that they narrow towards the end. */
enum { EVEN_EPOCHS = 128, NARROWING = 8, NARROWEST_NS = 100000000, MOST_EPOCHS = 320 };
enum { MOST_LAYERS = 8 };

/* A chart by process has this scope, which no series of a ledger has. */
enum { BY_PROCESS = SERIES_SCOPES, SCOPES };

static const struct chart_spec {
	int scope, total_scope;
	const char *id, *title, *total_name;
} chart_specs[] = {
	{ BY_PROCESS, SERIES_GLOBAL, "process", "By process", "live" },
	{ SERIES_STACK, SERIES_GLOBAL, "stack", "By line", "live" },
	{ SERIES_POOL, SERIES_GLOBAL, "pool", "By pool", "live" },
	{ SERIES_EVENT, SERIES_GLOBAL, "event", "By event", "live" },
	{ SERIES_OBJECT, SERIES_OBJECTS, "object", "Outside the heap: Python's objects by line",
	  "objects" },
	{ SERIES_MAPPING, SERIES_MAPPED, "mapping", "Outside the heap: mappings by line",
	  "mapped" },
};

/* Bounds for each epoch, and after those the figure at the end. */
struct curve {
	const char *name;
	bool is_growing;
	int64_t most_bytes, low[MOST_EPOCHS + 1], high[MOST_EPOCHS + 1];
};

struct charts {
	struct snapshot *merged;
	int64_t times_ns[MOST_EPOCHS + 1];
	size_t epoch_count;
	struct scope {
		json_t *positions; /* in the list, by name */
		struct curve *list;
		size_t count;
		bool has_growth;
	} scopes[SCOPES];
};

/* The curve of a whole scope, such as the heap's, has the name "". */
static struct curve *find_curve(struct charts *charts, int scope_id, const char *name, bool creates)
{
	struct scope *scope = &charts->scopes[scope_id];
	json_t *position = json_object_get(scope->positions, name);

	if (position || !creates)
		return position ? &scope->list[json_integer_value(position)] : NULL;
	json_object_set_new_nocheck(scope->positions, name, json_integer((json_int_t)scope->count));
	scope->list = array_grow(scope->list, scope->count, sizeof(*scope->list));
	scope->list[scope->count] =
		(struct curve){ .name = arena_text(&charts->merged->arena, name) };
	return &scope->list[scope->count++];
}

static struct curve *curve_of_stack(struct charts *charts, int scope,
				    const struct snapshot *snapshot, const struct call_stack *stack,
				    bool creates)
{
	char label[STACK_LABEL_BYTES];
	struct writer out = writer_fixed(label, sizeof(label));

	if (stack)
		stack_text_label(&out, snapshot, stack);
	return find_curve(charts, scope, stack ? label : "(other)", creates);
}

static struct curve *curve_of_process(struct charts *charts, const struct process_row *row)
{
	char name[STACK_LABEL_BYTES];

	snprintf(name, sizeof(name), "%s [%ld]", row->title ? row->title : row->command, row->pid);
	return find_curve(charts, BY_PROCESS, name, true);
}

static void lay_out_epochs(struct charts *charts, const struct tree *tree)
{
	struct series own = series_find(charts->merged, SERIES_GLOBAL);
	int64_t start_ns = own.count ? MAX(own.epochs->start_ns, 0) : INT64_MAX;
	int64_t end_ns = own.count ? own.epochs[own.count - 1].end_ns : 0;

	for (size_t i = 0; i < tree->count; i++) {
		const struct snapshot *one = tree->members[i].snapshot;
		struct series heap = one ? series_find(one, SERIES_GLOBAL) : (struct series){ 0 };

		if (heap.count) {
			start_ns = MIN(start_ns, MAX(heap.epochs->start_ns, 0));
			end_ns = MAX(end_ns, heap.epochs[heap.count - 1].end_ns);
		}
	}
	charts->times_ns[0] = end_ns ? start_ns : charts->merged->time_ns;
	for (int64_t at_ns = start_ns; at_ns < end_ns && charts->epoch_count < MOST_EPOCHS;) {
		int64_t left_ns = end_ns - at_ns;
		int64_t width_ns = MIN((end_ns - start_ns) / EVEN_EPOCHS, left_ns / NARROWING);

		if (charts->epoch_count < own.count && own.count <= MOST_EPOCHS)
			at_ns = MAX(own.epochs[charts->epoch_count].end_ns, at_ns);
		else
			at_ns += MIN(MAX(width_ns, NARROWEST_NS), left_ns);
		charts->times_ns[++charts->epoch_count] = at_ns;
	}
}

/*
 * Adds a series that holds nothing after `end_ns`. A ledger does not say which mappings a fork
 * inherited. What it starts with is taken to be so, as far as the older processes had it then.
 */
static void add_series(const struct charts *charts, struct curve *curve, struct series series,
		       int64_t end_ns, bool may_inherit)
{
	const struct history_row *at = series.epochs, *last = at + series.count - 1;
	int64_t start_ns = at->start_ns, inherited = may_inherit ? -1 : 0;

	for (size_t i = 0; i < charts->epoch_count; i++) {
		int64_t from_ns = charts->times_ns[i], to_ns = charts->times_ns[i + 1], high = 0;

		if (to_ns <= start_ns || from_ns >= end_ns)
			continue;
		if (inherited < 0)
			inherited = MAX(MIN(curve->high[i], at->high_bytes), 0);
		while (at < last && at->end_ns <= from_ns)
			at++;
		int64_t low = from_ns < start_ns || to_ns > end_ns ? 0 : MAX(at->low_bytes, 0);

		for (const struct history_row *one = at; one <= last && one->start_ns < to_ns;
		     one++) {
			low = MAX(MIN(low, one->low_bytes), 0);
			high = MAX(high, one->high_bytes);
		}
		figure_add(&curve->low[i], low - inherited);
		figure_add(&curve->high[i], high - inherited);
		/* The inherited part stays when the process that it came from has ended. */
		curve->low[i] = MAX(curve->low[i], low);
		curve->high[i] = MAX(curve->high[i], high);
		curve->most_bytes = MAX(curve->most_bytes, curve->high[i]);
	}
}

/* A process that is in no tree has no row. */
static void add_history(struct charts *charts, const struct tree_member *member)
{
	struct snapshot *snapshot = member->snapshot;
	const struct process_row *row = member->row;
	struct series heap = series_find(snapshot, SERIES_GLOBAL), mapped = series_mapped(snapshot);
	bool is_fork = row && snapshot_is_forked(snapshot);

	if (!heap.count)
		return;
	int64_t end_ns = !row || row->in_total ?
				 INT64_MAX :
				 MAX(heap.epochs[heap.count - 1].end_ns, member->end_ns);

	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		const struct history_row *first = series.epochs;
		struct curve *curve =
			first->stack_id == FIGURE_NULL ?
				find_curve(charts, first->scope, or_blank(first->name), true) :
				curve_of_stack(charts, first->scope, snapshot,
					       stack_find(snapshot, first->stack_id), true);

		if (first->scope != SERIES_MAPPED)
			add_series(charts, curve, series, end_ns,
				   is_fork && first->scope == SERIES_MAPPING);
	}
	if (mapped.count)
		add_series(charts, find_curve(charts, SERIES_MAPPED, "", true), mapped, end_ns,
			   is_fork);
	if (row)
		add_series(charts, curve_of_process(charts, row), heap, end_ns, false);
}

static void add_end(const struct charts *charts, struct curve *curve, int64_t bytes)
{
	if (!curve)
		return;
	figure_add(&curve->high[charts->epoch_count], bytes);
	curve->low[charts->epoch_count] = curve->high[charts->epoch_count];
	curve->most_bytes = MAX(curve->most_bytes, curve->high[charts->epoch_count]);
}

/* A row that has no series is left to "all others", unless not even a pool has one. */
static void add_ends(struct charts *charts)
{
	const struct snapshot *merged = charts->merged;
	const struct summary_row *total = snapshot_global(merged);
	bool creates = !charts->scopes[SERIES_POOL].count;

	add_end(charts, find_curve(charts, SERIES_GLOBAL, "", true), total->current_bytes);
	add_end(charts, find_curve(charts, SERIES_MAPPED, "", true), total->mapped_bytes);
	add_end(charts, find_curve(charts, SERIES_RESIDENT, "", false), total->resident_bytes);
	table_each(const struct summary_row, pool, merged, TABLE_POOL)
		add_end(charts, find_curve(charts, SERIES_POOL, pool->pool, creates),
			pool->current_bytes);
	table_each(const struct summary_row, event, merged, TABLE_GLOBAL_BY_EVENT)
		add_end(charts, find_curve(charts, SERIES_EVENT, event->event_name, creates),
			event->current_bytes);
	table_each(const struct process_row, process, merged, TABLE_PROCESSES)
		if (process->in_total)
			add_end(charts, curve_of_process(charts, process), process->current_bytes);
	for (size_t i = 0; i < stack_count(merged); i++) {
		const struct call_stack *stack = stack_at(merged, i);
		int scope = series_scope_of(stack_table(merged, stack));
		int64_t bytes = stack_holding(merged, stack).value;

		if (bytes <= 0)
			continue;
		add_end(charts, curve_of_stack(charts, scope, merged, stack, creates), bytes);
		if (scope == SERIES_OBJECT)
			add_end(charts, find_curve(charts, SERIES_OBJECTS, "", true), bytes);
	}
}

static void mark_what_the_verdict_names(struct charts *charts, const struct verdict *verdict)
{
	for (size_t i = 0; verdict->tree && i < verdict->tree->grower_count; i++)
		curve_of_process(charts, verdict->tree->growers[i]->row)->is_growing = true;
	for (size_t i = 0; i < verdict->finding_count; i++) {
		const struct finding *finding = &verdict->findings[i];

		for (const struct finding_row *row = finding->rows;
		     finding_is_rising(finding) && row < finding->rows + finding->row_count;
		     row++) {
			struct curve *curve = find_curve(charts, row->scope, row->name, false);

			if (curve)
				curve->is_growing = charts->scopes[row->scope].has_growth = true;
		}
	}
}

static int growing_and_then_largest(const void *left, const void *right)
{
	const struct curve *a = left, *b = right;

	if (a->is_growing != b->is_growing)
		return ORDER(b->is_growing, a->is_growing);
	return a->most_bytes != b->most_bytes ? ORDER(b->most_bytes, a->most_bytes) :
						strcmp(a->name, b->name);
}

/* No estimate is shown above the total that it is a part of. */
static json_t *curve_to_json(const struct charts *charts, const struct curve *curve,
			     const char *name, const struct curve *total)
{
	json_t *lows = json_array(), *highs = json_array();

	for (size_t i = 0; i <= charts->epoch_count; i++) {
		json_array_append_new(lows, json_integer(MIN(curve->low[i], total->high[i])));
		json_array_append_new(highs, json_integer(MIN(curve->high[i], total->high[i])));
	}
	return cli_must(json_pack("{so so so sb}", "name", document_text(name), "low", lows, "high",
				  highs, "is_growing", curve->is_growing));
}

static struct curve sum_of(const struct charts *charts, const struct curve *curves, size_t count)
{
	struct curve sum = { 0 };

	array_each(curve, curves, count) {
		for (size_t i = 0; i <= charts->epoch_count; i++) {
			figure_add(&sum.low[i], curve->low[i]);
			figure_add(&sum.high[i], curve->high[i]);
		}
	}
	return sum;
}

static json_t *chart_to_json(struct charts *charts, const struct chart_spec *spec)
{
	struct scope *scope = &charts->scopes[spec->scope];
	size_t count = MIN(scope->count, MOST_LAYERS);
	json_t *layers = json_array();

	array_sort(scope->list, scope->count, sizeof(*scope->list), growing_and_then_largest);
	while (count && !scope->list[count - 1].most_bytes)
		count--;
	struct curve total = *find_curve(charts, spec->total_scope, "", true);
	struct curve shown = sum_of(charts, scope->list, count);
	struct curve rest = sum_of(charts, scope->list + count, scope->count - count);

	for (size_t i = 0; i < count; i++)
		json_array_append_new(layers, curve_to_json(charts, &scope->list[i],
							    scope->list[i].name, &total));
	/* Its line runs along the lower bound, so that a spike is not put down to the others. */
	for (size_t i = 0; i <= charts->epoch_count; i++) {
		rest.low[i] = MAX(rest.low[i], total.low[i] - shown.high[i]);
		rest.high[i] = MAX(rest.low[i], total.high[i] - shown.low[i]);
		rest.most_bytes = MAX(rest.most_bytes, rest.low[i]);
	}
	bool is_estimate = spec->scope == SERIES_OBJECT ||
			   (spec->scope == SERIES_STACK && !stack_text_is_exact(charts->merged)) ||
			   (spec->scope != SERIES_MAPPING && snapshot_is_light(charts->merged));

	return cli_must(json_pack(
		"{ss ss sb so so so?}", "scope", spec->id, "title", spec->title, "is_estimate",
		is_estimate, "total", curve_to_json(charts, &total, spec->total_name, &total),
		"layers", layers, "rest",
		rest.most_bytes ? curve_to_json(charts, &rest, "all others", &total) : NULL));
}

/* A lone pool or event would only repeat the total of the chart before it. */
static bool is_worth_a_chart(const struct charts *charts, const struct chart_spec *spec,
			     bool is_first)
{
	enum table_id table = spec->scope == SERIES_POOL ? TABLE_POOL : TABLE_GLOBAL_BY_EVENT;
	bool is_summary = spec->scope == SERIES_POOL || spec->scope == SERIES_EVENT;

	return charts->scopes[spec->scope].count &&
	       (!is_summary || is_first || charts->merged->tables[table].count > 1);
}

/* The figures at the end say little of a program that has freed its memory for its exit. */
static size_t resting_point(struct charts *charts)
{
	const struct curve *heap = find_curve(charts, SERIES_GLOBAL, "", true);
	size_t end = charts->epoch_count, highest = end;

	for (size_t i = 0; charts->merged->reason == REASON_EXIT && i < end; i++)
		highest = heap->low[i] >= heap->low[highest] ? i : highest;
	return heap->low[end] < heap->low[highest] / 2 ? highest : end;
}

void charts_add(json_t *page, struct tree *tree, const struct verdict *verdict)
{
	struct charts charts = { .merged = &tree->merged };
	json_t *times = json_array(), *list = json_array();

	for (int scope = 0; scope < SCOPES; scope++)
		charts.scopes[scope].positions = json_object();
	lay_out_epochs(&charts, tree);
	if (!tree->count)
		add_history(&charts, &(struct tree_member){ .snapshot = charts.merged });
	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].snapshot)
			add_history(&charts, &tree->members[i]);
	add_ends(&charts);
	mark_what_the_verdict_names(&charts, verdict);
	for (size_t i = 0; i <= charts.epoch_count; i++)
		json_array_append_new(times, json_integer(charts.times_ns[i] / NS_PER_MS));
	/* The processes come first, and then what grew. */
	charts.scopes[BY_PROCESS].has_growth = true;
	for (int has_growth = 1; has_growth >= 0; has_growth--)
		for (size_t i = 0; i < ARRAY_LENGTH(chart_specs); i++)
			if (charts.scopes[chart_specs[i].scope].has_growth == has_growth &&
			    is_worth_a_chart(&charts, &chart_specs[i], !json_array_size(list)))
				json_array_append_new(list,
						      chart_to_json(&charts, &chart_specs[i]));
	/* A sum of RSS would count a shared page once for each process. */
	const struct curve *rss =
		tree->count ? NULL : find_curve(&charts, SERIES_RESIDENT, "", false);

	json_object_update_new(
		page, json_pack("{so sI so so?}", "time_ms", times, "resting_point",
				(json_int_t)resting_point(&charts), "charts", list, "resident",
				rss ? curve_to_json(&charts, rss, "resident (RSS)", rss) : NULL));
	for (int scope = 0; scope < SCOPES; scope++) {
		json_decref(charts.scopes[scope].positions);
		free(charts.scopes[scope].list);
	}
}
