/* Rises that are too sudden for the rule for trends, and a peak that has passed. */
#include "base/os.h"
#include "cli/analysis/finders.h"
#include "cli/common/array.h"

enum { LEAST_SPIKE_BYTES = 4 << 20, PARTS = 8, LONGEST_RISE_SECONDS = 60 };

/* The history and the peak are timed by different clocks. */
enum { CLOCK_SLACK_NS = 20000000 };

enum { LEAST_ARRAY_BYTES = 1 << 20, MOST_BLOCKS = 16, LEAST_RISES = 4, LEAST_PAUSE_NS = 200000000 };

/* The times at which a floor has risen by a fifth or more, since it last fell. */
struct rises {
	int count;
	int64_t latest_ns[3]; /* the newest first */
};

static struct rises find_rises(struct series series)
{
	struct rises rises = { 0 };
	double level = 0;

	for (size_t i = 0; i < series.count; i++) {
		double low = (double)series.epochs[i].low_bytes;

		if (low > level * 1.2)
			rises = (struct rises){ rises.count + 1,
						{ series.epochs[i].start_ns, rises.latest_ns[0],
						  rises.latest_ns[1] } };
		else if (low < level * 0.8)
			rises.count = 0;
		else
			continue;
		level = low;
	}
	return rises;
}

/* At an even rate each pause is longer than the one before, and the present one is not overdue. */
static bool keeps_doubling(struct rises rises, int64_t end_ns)
{
	double earlier_ns = (double)(rises.latest_ns[1] - rises.latest_ns[2]);
	double later_ns = (double)(rises.latest_ns[0] - rises.latest_ns[1]);

	return rises.count >= LEAST_RISES && earlier_ns >= LEAST_PAUSE_NS &&
	       later_ns >= earlier_ns && (double)(end_ns - rises.latest_ns[0]) <= 2.5 * later_ns;
}

/* The table of a cache doubles too, but is smaller than the entries. */
static int64_t bytes_if_doubling(const struct verdict *verdict, const struct call_stack *stack,
				 int64_t end_ns)
{
	const struct stack_row *row = (const void *)stack;

	if (row->current_count > MOST_BLOCKS || row->current_bytes < LEAST_ARRAY_BYTES ||
	    row->current_bytes < verdict->heap_bytes / 2)
		return 0;
	struct series series = series_of_stack(verdict, stack);

	return keeps_doubling(find_rises(series), end_ns) &&
			       trend_in(verdict->snapshot, series).kind != TREND_GROWING ?
		       row->current_bytes :
		       0;
}

/* An array that grows by doubling rests for up to half of its life, so the rule calls it steady. */
void find_doubling_array(struct verdict *verdict)
{
	struct line_ranking ranking = lines_by(verdict, false, bytes_if_doubling, verdict->end_ns);

	if (!ranking.count)
		return;
	struct finding *finding = verdict_add(verdict, FINDING_DOUBLING);

	finding_offer_lines(verdict, finding, ranking, 1);
	finding->bytes = finding->rows->bytes;
	say(&finding->headline, "%s, an array that keeps doubling, to %s", finding->rows->name,
	    human_bytes(finding->bytes).text);
	say(&finding->text,
	    "Most of the heap is an array that has been enlarged again and again, last at %s. "
	    "It has never shrunk, and may still %s filling.",
	    verdict_clock(verdict, find_rises(finding->rows->series).latest_ns[0]).text,
	    verdict->can_watch ? "be" : "have been");
	say(&finding->next_step, "Find what appends to it, and what should remove from it.");
}

static int compare_falling(const void *a, const void *b)
{
	return ORDER(*(const int64_t *)b, *(const int64_t *)a);
}

/* What the series often reached before that time. One spike can touch two parts, but not three. */
static int64_t usual_high(struct series series, int64_t before_ns)
{
	int64_t highs[PARTS] = { 0 }, start_ns = series.epochs->start_ns;
	int64_t part_ns = (before_ns - start_ns) / PARTS;

	for (int part = 0; part < PARTS; part++)
		highs[part] = series_highest_between(series, start_ns + part * part_ns,
						     start_ns + (part + 1) * part_ns);
	array_sort(highs, PARTS, sizeof(*highs), compare_falling);
	return highs[2];
}

/* Where no line has a tenth of a spike, the pools say what they gained or lost around its time. */
static void offer_pools(const struct verdict *verdict, struct finding *finding)
{
	int64_t time_ns = finding->trend.since_ns;

	for (struct series series = { 0 }; series_next(verdict->snapshot, &series);) {
		if (series.epochs->scope != SERIES_POOL)
			continue;
		struct finding_row row = row_of_series(verdict, series);
		int64_t end_bytes = row.bytes;

		if (finding->kind == FINDING_PAST_SPIKE) {
			row.bytes = series_highest_between(series, time_ns - CLOCK_SLACK_NS,
							   time_ns + CLOCK_SLACK_NS);
			row.measure = HELD_AT_PEAK;
			row.rank = known(row.bytes) - known(end_bytes);
		} else {
			row.rank = known(end_bytes) - known(series_lowest_since(series, time_ns));
		}
		row.trend = (struct trend){ .kind = TREND_UNKNOWN };
		if (row.rank >= known(finding->bytes) / 10)
			finding_offer(finding, row);
	}
}

void find_final_spike(struct verdict *verdict)
{
	struct series heap = verdict->heap;
	struct trend trend = verdict->heap_trend;

	/* Each doubling is a sudden rise. */
	if (trend.kind == TREND_UNKNOWN || verdict_find(verdict, FINDING_DOUBLING))
		return;
	double window_ns = fmin((double)(verdict->end_ns - verdict->start_ns) / 4,
				LONGEST_RISE_SECONDS * NS_PER_SECOND);
	int64_t from_ns = verdict->end_ns - (int64_t)window_ns;
	double before = (double)series_lowest_since(heap, from_ns);
	double by_growth = fmin((double)trend.grown_bytes,
				(double)trend.bytes_per_second * window_ns / NS_PER_SECOND);
	double expected = fmax((double)usual_high(heap, from_ns), before) + by_growth;
	double least_rise = fmax(LEAST_SPIKE_BYTES, known(verdict->heap_error_bytes));

	if ((double)verdict->heap_bytes < fmax(expected * 1.25, expected + least_rise))
		return;
	const struct history_row *first = &heap.epochs[heap.count - 1];
	struct finding *finding = verdict_add(verdict, FINDING_FINAL_SPIKE);

	while (first > heap.epochs && (double)first->low_bytes > expected)
		first--;
	struct phrase clock = verdict_clock(verdict, first->start_ns);

	finding->trend.since_ns = first->start_ns;
	finding->bytes = whole_bytes(known(verdict->heap_bytes) - known(first->low_bytes));
	finding_offer_lines(verdict, finding,
			    lines_by(verdict, false, stack_gain_since, first->start_ns),
			    finding->bytes / 10);
	if (!finding->row_count)
		offer_pools(verdict, finding);
	say(&finding->headline, "%s suddenly by %s at %s",
	    finding->row_count && finding->rows->stacks ? finding->rows->name : "the heap",
	    human_bytes(finding->bytes).text, clock.text);
	say(&finding->text, "The heap rose suddenly by %s, from %s at %s, in its last %s.",
	    human_bytes(finding->bytes).text, human_bytes(first->low_bytes).text, clock.text,
	    duration_phrase(verdict->end_ns - first->start_ns).text);
	say(&finding->next_step,
	    "Look in the program's log for the request or input of %s UTC, and limit how much one may take.",
	    clock.text);
	if (verdict->can_watch)
		say(&finding->next_step, "Ask again to see whether it is freed.");
}

static void offer_lines_at_peak(const struct verdict *verdict, struct finding *finding)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct line_ranking ranking = line_ranking_by(snapshot, PEAK_BYTES, &snapshot->arena);

	for (size_t i = 0; i < ranking.count && ranking.lines[i].value >= finding->bytes / 10;
	     i++) {
		struct finding_row row = row_of_line(verdict, &ranking.lines[i]);

		row.rank = known(ranking.lines[i].value) - known(row.bytes);
		row.bytes = ranking.lines[i].value;
		row.measure = HELD_AT_PEAK;
		row.trend = (struct trend){ .kind = TREND_UNKNOWN };
		if (row.rank >= known(finding->bytes) / 10)
			finding_offer(finding, row);
	}
}

void find_past_spike(struct verdict *verdict)
{
	const struct summary_row *total = snapshot_global(verdict->snapshot);
	struct series global = series_find(verdict->snapshot, SERIES_GLOBAL);
	double high = known(total->high_bytes) - known(total->high_bytes_error) -
		      known(total->high_realloc_bytes);
	double level = known(total->current_bytes);

	if (!total->high_ns || !global.count)
		return;
	/* A program that frees its memory before it exits has only its peak to show. */
	if (verdict->state != PROCESS_EXITED)
		level = fmax(level, known(usual_high(global, verdict->end_ns)));
	else if (verdict_find(verdict, FINDING_GROWTH))
		level = fmax(level,
			     known(series_last_low(series_until(global, verdict->judged_ns))));
	/* While an array is doubled, the old and the new one both exist. */
	if (verdict_find(verdict, FINDING_DOUBLING))
		level *= 1.5;
	if (high < level * 1.25 || high < level + LEAST_SPIKE_BYTES)
		return;
	struct finding *finding = verdict_add(verdict, FINDING_PAST_SPIKE);

	finding->bytes = total->high_bytes;
	finding->trend.since_ns = total->high_ns;
	offer_lines_at_peak(verdict, finding);
	if (!finding->row_count)
		offer_pools(verdict, finding);
	say(&finding->text, "A peak of %s%s at %s has passed.",
	    total->high_bytes_error ? "about " : "", human_bytes(total->high_bytes).text,
	    verdict_clock(verdict, total->high_ns).text);
	say(&finding->next_step, "See all that was held at the peak:");
	say_command(verdict, finding, "profile top", "--figure peak-bytes");
}

void find_realloc_in_peak(struct verdict *verdict)
{
	const struct summary_row *total = snapshot_global(verdict->snapshot);

	if (total->high_realloc_bytes < LEAST_SPIKE_BYTES ||
	    total->high_realloc_bytes < total->high_bytes / 10)
		return;
	struct finding *finding = verdict_add(verdict, FINDING_REALLOC_PEAK);

	finding->bytes = total->high_realloc_bytes;
	say(&finding->text,
	    "Of its peak of %s, %s is the old block of a realloc, which may never have been resident beside the new one. To limit real memory, use heapledger run --max-rss.",
	    human_bytes(total->high_bytes).text, human_bytes(finding->bytes).text);
}
