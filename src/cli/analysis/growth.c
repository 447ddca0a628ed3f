/* What was still growing at the end, in the heap and in the program's own mappings. */
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/analysis/finders.h"
#include "cli/common/array.h"

enum { LEAST_GROWN_BYTES = 256 << 10 };

/* A program may map a little as it warms up, and that is not what the user is after. */
enum { LEAST_MAPPED_BYTES = 4 << 20 };

#define DAY_NS (24 * 3600 * NS_PER_SECOND)

/* In bytes a nanosecond. */
static double exact_rate(const struct verdict *verdict, struct trend trend)
{
	return (double)trend.grown_bytes / fmax((double)(verdict->judged_ns - trend.since_ns), 1);
}

static int64_t judged_level(const struct verdict *verdict, struct series series, int64_t end_bytes)
{
	if (verdict->judged_ns == verdict->end_ns)
		return end_bytes;
	return MAX(series_last_low(series_until(series, verdict->judged_ns)), end_bytes);
}

static int64_t judged_bytes_of(const struct verdict *verdict, const struct call_stack *stack,
			       int64_t unused_ns)
{
	struct series series = series_of_stack(verdict, stack);
	int64_t bytes = stack_holding(verdict->snapshot, stack).value;

	(void)unused_ns;
	/* A stack that has been emptied stays in its line, whose history would rise without it. */
	return MAX(judged_level(verdict, series, bytes), series.count > 0);
}

/* Nearly every program has some small table that creeps, and it is not what the user is after. */
static bool matters(const struct verdict *verdict, struct trend trend)
{
	double heap = known(judged_level(verdict, verdict->heap, verdict->heap_bytes));

	if (trend.kind != TREND_GROWING || trend.grown_bytes < LEAST_GROWN_BYTES)
		return false;
	return (double)trend.grown_bytes >= heap / 100 ||
	       (verdict->judged_ns - trend.since_ns >=
			(verdict->judged_ns - verdict->start_ns) / 4 &&
		exact_rate(verdict, trend) * DAY_NS >= heap / 10);
}

bool any_grows(const struct snapshot *snapshot, enum series_scope scope, const char *name)
{
	table_each(const struct trend_row, row, snapshot, TABLE_TRENDS)
		if ((row->scope == scope || scope == SERIES_SCOPES) &&
		    row->trend == TREND_GROWING &&
		    (!name || (row->name && !strcmp(row->name, name))))
			return true;
	return false;
}

/*
 * A process has many lines with few samples, and now and then one rises by chance. So such a line
 * is named only if the counted figures of its pool bear it out.
 */
static bool is_proven(const struct verdict *verdict, const struct finding_row *row)
{
	return row->trend.grown_bytes / 4 >= row->bytes_error ||
	       (row->pool ? any_grows(verdict->snapshot, SERIES_POOL, row->pool) :
			    verdict->heap_trend.kind == TREND_GROWING);
}

static double rate_of_rows(const struct finding *finding)
{
	double sum = 0;

	for (size_t i = 0; i < finding->row_count; i++)
		sum += finding->rows[i].rank;
	return sum;
}

static void offer_growing(const struct verdict *verdict, struct finding *finding,
			  struct finding_row row)
{
	int64_t held = judged_level(verdict, row.series, row.bytes);

	if (held > row.bytes) {
		row.bytes = held;
		row.measure = HELD_AT_PEAK;
	}
	row.rank = exact_rate(verdict, row.trend);
	finding_offer(finding, row);
}

static int64_t bytes_if_growing(const struct verdict *verdict, const struct call_stack *stack,
				int64_t unused_ns)
{
	if (!series_of_stack(verdict, stack).count)
		return 0;
	table_each(const struct trend_row, row, verdict->snapshot, TABLE_TRENDS)
		if (row->stack_id == stack->id && row->trend == TREND_GROWING)
			return judged_bytes_of(verdict, stack, unused_ns);
	return 0;
}

static int64_t bytes_without_history(const struct verdict *verdict, const struct call_stack *stack,
				     int64_t unused_ns)
{
	return series_of_stack(verdict, stack).count ? 0 :
						       judged_bytes_of(verdict, stack, unused_ns);
}

static struct finding_row *find_row(const struct verdict *verdict, struct finding *finding,
				    const struct ranked_line *line)
{
	array_each(row, finding->rows, finding->row_count)
		if (row->stacks && !line_compare(verdict->snapshot, row->stacks[0], line->stack))
			return row;
	return NULL;
}

static void offer_growing_lines(const struct verdict *verdict, struct finding *finding,
				struct line_ranking ranking)
{
	for (size_t i = 0; i < ranking.count && ranking.lines[i].value >= LEAST_GROWN_BYTES; i++) {
		if (find_row(verdict, finding, &ranking.lines[i]))
			continue;
		struct finding_row row = row_of_line(verdict, &ranking.lines[i]);

		if (matters(verdict, row.trend) && is_proven(verdict, &row))
			offer_growing(verdict, finding, row);
	}
}

/*
 * Only the largest stacks have a history. If the others together hold little more than the growth
 * that no line explains, they must have gained most of what they hold.
 */
static void offer_line_without_history(const struct verdict *verdict, struct finding *finding,
				       struct line_ranking all)
{
	struct trend whole = verdict->heap_trend;
	double length_ns = (double)(verdict->judged_ns - whole.since_ns);
	double unexplained = (double)whole.grown_bytes - rate_of_rows(finding) * length_ns;
	struct line_ranking rest = lines_by(verdict, false, bytes_without_history, 0);

	if (!rest.count || !rest.lines->stack->id || unexplained < (double)whole.grown_bytes / 10)
		return;
	double most = fmin((double)rest.lines->value, unexplained);
	double least = (double)rest.lines->value - fmax((double)rest.total - unexplained, 0);
	struct finding_row *known_row = find_row(verdict, finding, rest.lines);
	const struct ranked_line *line = all.lines;

	if (least < most / 2 || most < unexplained / 4)
		return;
	while (line_compare(verdict->snapshot, line->stack, rest.lines->stack))
		line++;
	struct finding_row row = row_of_line(verdict, line);

	/* Python's imports leave large lines with few samples, which would fit this by chance. */
	if (verdict->snapshot->tables[TABLE_OBJECTS].count && row.bytes_error > row.bytes / 4)
		return;
	double risen =
		fmin(known(series_rise_since(row.series, whole.since_ns)), unexplained - most);
	double rate = known_row ? known_row->rank + most / length_ns : (risen + most) / length_ns;

	if (known_row)
		memmove(known_row, known_row + 1,
			(size_t)(finding->rows + --finding->row_count - known_row) * sizeof(row));
	row.trend = (struct trend){ TREND_GROWING, whole_bytes(fmax(rate * NS_PER_SECOND, 1)),
				    whole.since_ns, whole_bytes(rate * length_ns) };
	offer_growing(verdict, finding, row);
}

static void offer_heap_rows(const struct verdict *verdict, struct finding *finding,
			    bool whole_grows)
{
	const struct snapshot *snapshot = verdict->snapshot;
	double wanted = whole_grows ? exact_rate(verdict, verdict->heap_trend) / 2 : 0;

	/* Finding names takes time, so it waits for a sign of growth. */
	if (whole_grows || any_grows(snapshot, SERIES_STACK, NULL) ||
	    any_grows(snapshot, SERIES_OBJECT, NULL) || any_grows(snapshot, SERIES_POOL, NULL)) {
		struct line_ranking all = lines_by(verdict, false, judged_bytes_of, 0);

		offer_growing_lines(verdict, finding, all);
		/* A line's large stacks may swing, and so hide a small one that leaks. */
		offer_growing_lines(verdict, finding,
				    lines_by(verdict, false, bytes_if_growing, 0));
		if (whole_grows)
			offer_line_without_history(verdict, finding, all);
	}
	/*
	 * A leak that is spread over many lines shows only in its pool or its event. Those
	 * leave out Python's objects, so one that has under a tenth of the growth is not named.
	 */
	for (enum series_scope scope = SERIES_POOL;
	     scope <= SERIES_EVENT && rate_of_rows(finding) <= wanted; scope++)
		for (struct series series = { 0 }; series_next(snapshot, &series);) {
			if (series.epochs->scope != scope)
				continue;
			struct finding_row row = row_of_series(verdict, series);

			if (matters(verdict, row.trend) &&
			    exact_rate(verdict, row.trend) >= wanted / 5)
				offer_growing(verdict, finding, row);
		}
}

/* A full cache whose old entries give way to those of another stack does this. */
static bool grows_at_others_expense(const struct verdict *verdict, struct trend trend)
{
	/* Only the later half counts, since the earlier may hold the start of the process. */
	int64_t lowest =
		series_lowest_since(verdict->heap, trend.since_ns / 2 + verdict->end_ns / 2);

	return verdict->state != PROCESS_EXITED &&
	       verdict->heap_bytes - lowest < trend.grown_bytes / 4;
}

static void say_time_left(const struct verdict *verdict, struct finding *finding)
{
	double room = known(verdict->limit_bytes) - known(held_bytes(verdict->snapshot));
	double left_ns = room / exact_rate(verdict, finding->trend);

	if (verdict->state == PROCESS_RUNNING && room > 0 && left_ns < 365.0 * DAY_NS)
		say(&finding->text, "At that rate it reaches the limit in %s.",
		    human_duration((int64_t)left_ns).text);
}

static void advise(const struct verdict *verdict, struct finding *finding)
{
	const struct snapshot *snapshot = verdict->snapshot;
	const struct call_stack *stack =
		finding->row_count && finding->rows->stacks ? finding->rows->stacks[0] : NULL;
	const char *remedy = stack ? stack_jit_remedy(snapshot, stack) : NULL;

	if (remedy) {
		say(&finding->next_step, "%s", remedy);
	} else if (!snapshot->tables[TABLE_STACKS].count) {
		say(&finding->next_step,
		    "It has no call stacks, which need HEAPLEDGER_STACKS=auto, the default. See its threads and libraries:");
		say_command(verdict, finding, "report", "");
	} else if (stack && is_of_reused_objects(finding->rows)) {
		say(&finding->next_step,
		    "These are dicts, lists, tuples or floats, whose line is not known. Look for the line that makes what they hold:");
		say_command(verdict, finding, "profile top", "");
	} else if (!stack || !advise_from_scan(verdict, finding)) {
		say(&finding->next_step,
		    stack && finding->rows->scope == SERIES_OBJECT ?
			    "Find what keeps the first line's objects, such as a module's list or a cache without a limit. For all stacks:" :
		    stack ? "Find what should free the first line's blocks. If they are a cache, check its limit. For all stacks:" :
			    "No one line explains the growth. See the stacks added up by function:");
		say_command(verdict, finding, "profile top",
			    verdict->judged_ns < verdict->end_ns ? "--figure peak-bytes" : "");
	}
}

/* Each thread that is never joined also keeps a small block. */
static bool is_of_threads(const struct verdict *verdict)
{
	const struct finding *threads = verdict_find(verdict, FINDING_THREADS);

	return threads && threads->row_count && threads->rows->bytes > verdict->heap_bytes / 2;
}

void find_heap_growth(struct verdict *verdict)
{
	bool whole_grows = matters(verdict, verdict->heap_trend);
	bool has_objects = verdict->snapshot->tables[TABLE_OBJECTS].count;
	int64_t replaced = snapshot_global(verdict->snapshot)->inherited_free_bytes;
	struct finding *finding = verdict_add(verdict, FINDING_GROWTH);

	if (verdict->heap.count)
		offer_heap_rows(verdict, finding, whole_grows);
	if ((!whole_grows && !finding->row_count) || is_of_threads(verdict)) {
		verdict->finding_count--;
		return;
	}
	if (whole_grows)
		say_growth(verdict, finding,
			   has_objects ? "The heap, with Python's objects," : "The heap",
			   "the heap", verdict->heap_trend,
			   judged_level(verdict, verdict->heap, verdict->heap_bytes));
	else
		say_growth(verdict, finding, "One part of the heap", "the heap",
			   finding->rows->trend, finding->rows->bytes);
	if (replaced >= finding->trend.grown_bytes / 2)
		say(&finding->text,
		    "It has also freed %s that it inherited, so it may only be replacing those blocks.",
		    human_bytes(replaced).text);
	if (whole_grows || !grows_at_others_expense(verdict, finding->trend)) {
		say_time_left(verdict, finding);
		advise(verdict, finding);
		return;
	}
	finding->kind = FINDING_SHIFT;
	finding->headline = writer_growing(&verdict->snapshot->arena);
	say(&finding->headline, "%s gained %s as other parts shrank", finding->rows->name,
	    human_bytes(finding->bytes).text);
	say(&finding->text, "Other parts shrank, so the whole did not grow.");
	say(&finding->next_step, "A full cache does this when its contents change. "
				 "If there is none, find what should free these blocks.");
}

/* Address space that nobody has touched costs no memory, so only this much of a growth counts. */
static int64_t grown_in_memory(const struct verdict *verdict, struct trend trend,
			       int64_t resident_bytes)
{
	struct series resident = series_find(verdict->snapshot, SERIES_RESIDENT);
	int64_t most = snapshot_global(verdict->snapshot)->high_resident_bytes;

	if (trend.kind != TREND_GROWING)
		return 0;
	if (resident_bytes != FIGURE_NULL)
		most = resident_bytes;
	else if (most != FIGURE_NULL && resident.count)
		most -= series_lowest_since(series_until(resident, verdict->judged_ns),
					    trend.since_ns);
	return most != FIGURE_NULL ? MIN(most, trend.grown_bytes) : trend.grown_bytes;
}

static bool mapping_matters(const struct verdict *verdict, int64_t grown_bytes)
{
	return grown_bytes >= LEAST_MAPPED_BYTES && grown_bytes >= verdict->heap_bytes / 100;
}

static void offer_growing_mappings(const struct verdict *verdict, struct finding *finding)
{
	struct line_ranking ranking = lines_by(verdict, true, judged_bytes_of, 0);

	for (size_t i = 0; i < ranking.count && ranking.lines[i].value >= LEAST_MAPPED_BYTES; i++) {
		struct finding_row row = row_of_line(verdict, &ranking.lines[i]);

		if (mapping_matters(verdict,
				    grown_in_memory(verdict, row.trend, row.resident_bytes)))
			offer_growing(verdict, finding, row);
	}
}

/* The growth of Python's arenas is that of its objects, whose lines say more. */
static bool is_growth_of_objects(const struct verdict *verdict, const struct finding *finding)
{
	return verdict->snapshot->tables[TABLE_OBJECTS].count &&
	       verdict_find(verdict, FINDING_GROWTH) && finding->row_count &&
	       is_python_arena(finding->rows);
}

void find_mapping_growth(struct verdict *verdict)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct series sum = series_mapped(snapshot);
	struct trend whole = trend_in(snapshot, sum);
	int64_t resident =
		snapshot->resident_details ? whole_bytes(verdict->coverage.mappings) : FIGURE_NULL;
	bool whole_grows = mapping_matters(verdict, grown_in_memory(verdict, whole, resident));

	if (!whole_grows && !any_grows(snapshot, SERIES_MAPPING, NULL))
		return;
	struct finding *finding = verdict_add(verdict, FINDING_MAPPING_GROWTH);

	offer_growing_mappings(verdict, finding);
	bool is_spread = whole_grows && !finding->row_count;

	/* The earlier half may hold what the program mapped once, at its start. */
	if (is_spread)
		finding_offer_lines(verdict, finding,
				    lines_by(verdict, true, stack_gain_since,
					     whole.since_ns / 2 + verdict->end_ns / 2),
				    whole.grown_bytes / 100);
	if (is_spread && !finding->row_count)
		finding_offer_largest(verdict, finding, MAPPED_BYTES, whole.grown_bytes / 100);
	if ((!whole_grows && !finding->row_count) || is_growth_of_objects(verdict, finding)) {
		verdict->finding_count--;
		return;
	}
	struct trend trend = whole_grows ? whole : finding->rows->trend;

	finding->series = sum;
	say_growth(verdict, finding,
		   whole_grows ? "What it maps by mmap or sbrk, outside the heap," :
				 "One of its mappings, outside the heap,",
		   "mappings", trend,
		   judged_level(verdict, sum, MAX(snapshot_global(snapshot)->mapped_bytes, 0)));
	finding->bytes = MIN(finding->bytes, grown_in_memory(verdict, trend, resident));
	if (is_spread)
		say(&finding->text, "It is spread over several lines.");
	if (grown_in_memory(verdict, trend, resident) < trend.grown_bytes / 2)
		say(&finding->text, "Only %s of that %s resident.",
		    human_bytes(finding->bytes).text,
		    resident != FIGURE_NULL ? "is" : "or less was");
	advise_on_mappings(verdict, finding);
}
