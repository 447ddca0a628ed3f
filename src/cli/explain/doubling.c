/* An array that grows by doubling rests for up to half of its life, so the rule calls it steady. */
#include "base/os.h"
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"

enum { LEAST_BYTES = 1 << 20, MOST_BLOCKS = 16, LEAST_RISES = 4, LEAST_PAUSE_NS = 200000000 };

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

void find_doubling_array(struct explanation *explanation)
{
	for (struct series series = { 0 }; series_next(explanation->snapshot, &series);) {
		struct holder holder = holder_of_series(explanation->snapshot, series);
		struct rises rises = find_rises(series);

		/* The table of a cache doubles too, but is smaller than the entries. */
		if (!holder.stack || holder.trend.kind == TREND_GROWING ||
		    holder.stack->current_count > MOST_BLOCKS || holder.bytes < LEAST_BYTES ||
		    holder.bytes < explanation->heap_bytes / 2 ||
		    !keeps_doubling(rises, explanation->end_ns))
			continue;
		struct finding *finding = explanation_add(explanation, "doubling");

		holder.trend.kind = TREND_UNKNOWN;
		finding_offer(finding, holder);
		finding->bytes = holder.bytes;
		say(&finding->text,
		    "Most of the heap is an array that has been enlarged again and again, last at %s. "
		    "It has never shrunk, and may still %s filling.",
		    explanation_clock(explanation, rises.latest_ns[0]).text,
		    explanation->can_watch ? "be" : "have been");
		say(&finding->next_step,
		    "Find what appends to it, and what should remove from it.");
		return;
	}
}
