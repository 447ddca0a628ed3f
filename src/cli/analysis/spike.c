/* A sudden rise that the process ended in, and a peak that has passed. */
#include <math.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"

enum { LEAST_SPIKE_BYTES = 4 << 20, PARTS = 8, LONGEST_RISE_SECONDS = 60 };

/* The history and the peak are timed by different clocks. */
enum { CLOCK_SLACK_NS = 20000000 };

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

/* Each doubling is a sudden rise, and has a peak while the old and the new array both exist. */
static bool has_doubling_array(const struct explanation *explanation)
{
	return explanation_find(explanation, "doubling");
}

/* Of each series, it takes what it has gained since that time. */
static void offer_risen(const struct snapshot *snapshot, struct finding *finding,
			enum series_scope scope)
{
	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		if (series.epochs->scope != scope)
			continue;
		struct holder holder = holder_of_series(snapshot, series);
		bool is_new = series.epochs->start_ns > finding->since_ns;
		int64_t gain = holder.bytes -
			       (is_new ? 0 : series_lowest_since(series, finding->since_ns));

		holder.rank = (double)gain;
		holder.trend.kind = TREND_UNKNOWN;
		if (gain >= finding->bytes / 10)
			finding_offer(finding, holder);
	}
}

void find_final_spike(struct explanation *explanation)
{
	struct series global = explanation->global;
	struct trend trend = trend_of(global, TREND_COUNTED_ERROR_BYTES);

	if (trend.kind == TREND_UNKNOWN || has_doubling_array(explanation))
		return;
	double window_ns = fmin((double)(explanation->end_ns - explanation->start_ns) / 4,
				LONGEST_RISE_SECONDS * NS_PER_SECOND);
	int64_t from_ns = explanation->end_ns - (int64_t)window_ns;
	double before = (double)series_lowest_since(global, from_ns);
	double by_growth = fmin((double)trend.grown_bytes,
				(double)trend.bytes_per_second * window_ns / NS_PER_SECOND);
	double expected = fmax((double)usual_high(global, from_ns), before) + by_growth;
	double heap = (double)explanation->heap_bytes;

	if (heap < expected * 1.25 || heap < expected + LEAST_SPIKE_BYTES)
		return;
	const struct history_row *first = &global.epochs[global.count - 1];
	struct finding *finding = explanation_add(explanation, "final_spike");

	while (first > global.epochs && (double)first->low_bytes > expected)
		first--;
	finding->since_ns = first->start_ns;
	finding->bytes = explanation->heap_bytes - first->low_bytes;
	say(&finding->text, "The heap rose suddenly by %s, from %s at %s, in its last %s.",
	    human_bytes(finding->bytes).text, human_bytes(first->low_bytes).text,
	    explanation_clock(explanation, first->start_ns).text,
	    duration_phrase(explanation->end_ns - first->start_ns).text);
	offer_risen(explanation->snapshot, finding, SERIES_STACK);
	if (!finding->holder_count)
		offer_risen(explanation->snapshot, finding, SERIES_POOL);
	say(&finding->next_step,
	    "Look in the program's log for the request or input of %s UTC, and limit how much one may take.",
	    explanation_clock(explanation, first->start_ns).text);
	if (explanation->can_watch)
		say(&finding->next_step, "Ask again to see whether it is freed.");
}

static void offer_stacks_at_peak(const struct snapshot *snapshot, struct finding *finding)
{
	const struct stack_row *rows = snapshot->tables[TABLE_STACKS].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_STACKS].count; i++) {
		double freed = (double)rows[i].bytes_at_peak - (double)rows[i].current_bytes;

		if (freed >= (double)finding->bytes / 10)
			finding_offer(finding, (struct holder){ .scope = SERIES_STACK,
								.stack = &rows[i],
								.bytes = rows[i].bytes_at_peak,
								.measure = HELD_AT_PEAK,
								.rank = freed });
	}
}

static void offer_pools_at_peak(const struct snapshot *snapshot, struct finding *finding)
{
	for (struct series series = { 0 }; series_next(snapshot, &series);) {
		if (series.epochs->scope != SERIES_POOL)
			continue;
		struct holder holder = holder_of_series(snapshot, series);
		int64_t high = series_highest_between(series, finding->since_ns - CLOCK_SLACK_NS,
						      finding->since_ns + CLOCK_SLACK_NS);

		holder.rank = (double)high - (double)holder.bytes;
		holder.bytes = high;
		holder.measure = HELD_AT_PEAK;
		holder.trend.kind = TREND_UNKNOWN;
		if (holder.rank >= (double)finding->bytes / 10)
			finding_offer(finding, holder);
	}
}

void find_past_spike(struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	int64_t peak_ns = total->high_ns;
	double high = (double)total->high_bytes - (double)total->high_bytes_error -
		      fmax((double)total->high_realloc_bytes, 0);
	double level = (double)explanation->heap_bytes;

	if (!peak_ns || !explanation->global.count)
		return;
	/* A program that frees its memory before it exits has only its peak to show. */
	if (explanation->state != STATE_EXITED)
		level = fmax(level, (double)usual_high(explanation->global, explanation->end_ns));
	if (has_doubling_array(explanation))
		level *= 1.5;
	if (high < level * 1.25 || high < level + LEAST_SPIKE_BYTES)
		return;
	struct finding *finding = explanation_add(explanation, "past_spike");

	finding->bytes = total->high_bytes;
	finding->since_ns = peak_ns;
	offer_stacks_at_peak(explanation->snapshot, finding);
	if (!finding->holder_count)
		offer_pools_at_peak(explanation->snapshot, finding);
	say(&finding->text, "A peak of %s%s at %s has passed.",
	    total->high_bytes_error ? "about " : "", human_bytes(total->high_bytes).text,
	    explanation_clock(explanation, finding->since_ns).text);
	say(&finding->next_step, "See all that was held at the peak:");
	say(&finding->next_command, "heapledger profile top %s --figure peak-bytes",
	    explanation->target);
}

void find_realloc_in_peak(struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);

	if (total->high_realloc_bytes < LEAST_SPIKE_BYTES ||
	    total->high_realloc_bytes < total->high_bytes / 10)
		return;
	struct finding *finding = explanation_add(explanation, "realloc_peak");

	finding->bytes = total->high_realloc_bytes;
	say(&finding->text,
	    "Of its peak of %s, %s is the old block of a realloc, which may never have been resident beside the new one. To limit real memory, use heapledger run --max-rss.",
	    human_bytes(total->high_bytes).text, human_bytes(finding->bytes).text);
}
