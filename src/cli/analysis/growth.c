/* What was still growing at the end, or else that nothing was. */
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/explain/finders.h"
#include "cli/explain/holders.h"
#include "report/tables.h"

enum { LEAST_GROWN_BYTES = 256 * 1024, LEAST_OTHER_BYTES = 1024 * 1024 };

#define DAY_NS (24 * 3600 * NS_PER_SECOND)

static double exact_rate(const struct explanation *explanation, struct trend trend)
{
	return (double)trend.grown_bytes / (double)(explanation->end_ns - trend.since_ns);
}

/* Nearly every program has some small table that creeps, and it is not what the user is after. */
static bool matters(const struct explanation *explanation, struct trend trend)
{
	int64_t lasted_ns = explanation->end_ns - trend.since_ns;

	if (trend.kind != TREND_GROWING || trend.grown_bytes < LEAST_GROWN_BYTES || lasted_ns <= 0)
		return false;
	return trend.grown_bytes >= explanation->heap_bytes / 100 ||
	       (lasted_ns >= (explanation->end_ns - explanation->start_ns) / 2 &&
		exact_rate(explanation, trend) * DAY_NS >= (double)explanation->heap_bytes / 10);
}

static bool pool_grows(const struct explanation *explanation, const char *pool)
{
	for (struct series series = { 0 }; series_next(explanation->snapshot, &series);)
		if (series.epochs->scope == SERIES_POOL && pool && series.epochs->name &&
		    !strcmp(series.epochs->name, pool))
			return trend_in(explanation->snapshot, series).kind == TREND_GROWING;
	return false;
}

/*
 * A process has many stacks with few samples, and now and then one rises by chance. So such a stack
 * is named only if the counted figures of its pool bear it out.
 */
static bool is_proven(const struct explanation *explanation, const struct holder *holder)
{
	return !holder->stack ||
	       holder->trend.grown_bytes / 4 >= holder->stack->current_bytes_error ||
	       pool_grows(explanation, holder->stack->stack.pool);
}

/* Returns the sum of their rates. */
static double offer_growing(const struct explanation *explanation, struct finding *finding,
			    enum series_scope scope)
{
	double sum = 0;

	for (struct series series = { 0 }; series_next(explanation->snapshot, &series);) {
		if (series.epochs->scope != scope)
			continue;
		struct holder holder = holder_of_series(explanation->snapshot, series);

		if (!matters(explanation, holder.trend) || !is_proven(explanation, &holder))
			continue;
		holder.rank = exact_rate(explanation, holder.trend);
		sum += holder.rank;
		finding_offer(finding, holder);
	}
	return sum;
}

/* A full cache whose old entries give way to those of another stack does this. */
static bool grows_at_others_expense(const struct explanation *explanation, struct trend trend)
{
	/* Only the later half counts, since the earlier may hold the start of the process. */
	int64_t middle_ns = trend.since_ns / 2 + explanation->end_ns / 2;
	int64_t lowest = series_lowest_since(explanation->global, middle_ns);

	return explanation->state != STATE_EXITED &&
	       explanation->heap_bytes - lowest < trend.grown_bytes / 4;
}

static void say_time_left(const struct explanation *explanation, struct finding *finding,
			  struct trend trend)
{
	int64_t limit = explanation->cgroup.limit_bytes;

	if (explanation->state != STATE_RUNNING || limit <= explanation->heap_bytes)
		return;
	double left_ns = (double)(limit - explanation->heap_bytes) / exact_rate(explanation, trend);

	if (left_ns < 365.0 * DAY_NS)
		say(&finding->text, "At that rate the heap alone reaches the limit in %s.",
		    human_duration((int64_t)left_ns).text);
}

static void advise(const struct explanation *explanation, struct finding *finding)
{
	bool has_stacks = explanation->snapshot->tables[TABLE_STACKS].count;

	if (finding->holder_count && finding->holders->stack)
		say(&finding->next_step,
		    "Find what should free the first stack's blocks. If they are a cache, check its limit. For all stacks:");
	else if (has_stacks)
		say(&finding->next_step,
		    "No one call stack explains the growth. See them added up by function:");
	else
		say(&finding->next_step,
		    "It has no call stacks, which need HEAPLEDGER_STACKS=auto, the default. See its threads and libraries:");
	say(&finding->next_command, "heapledger %s %s", has_stacks ? "profile top" : "report",
	    explanation->target);
}

void find_growth(struct explanation *explanation)
{
	static const enum series_scope scopes[] = { SERIES_STACK, SERIES_POOL, SERIES_EVENT };
	struct trend whole = trend_of(explanation->global, TREND_COUNTED_ERROR_BYTES);
	bool whole_grows = matters(explanation, whole);
	double wanted = whole_grows ? exact_rate(explanation, whole) / 2 : 0;
	int64_t replaced = snapshot_global(explanation->snapshot)->inherited_free_bytes;
	struct finding found = { 0 };

	/* A leak that is spread over many small stacks shows only in its pool or its event. */
	for (size_t i = 0; explanation->global.count && i < ARRAY_LENGTH(scopes); i++)
		if (offer_growing(explanation, &found, scopes[i]) > wanted)
			break;
	if (!whole_grows && !found.holder_count)
		return;
	struct trend trend = whole_grows ? whole : found.holders[0].trend;
	int64_t held = whole_grows ? explanation->heap_bytes : found.holders[0].bytes;
	bool is_shift = !whole_grows && grows_at_others_expense(explanation, trend);
	struct finding *finding = explanation_add(explanation, is_shift ? "shift" : "growth");

	for (size_t i = 0; i < found.holder_count; i++)
		finding_offer(finding, found.holders[i]);
	finding->bytes = MIN(trend.grown_bytes, held);
	finding->since_ns = trend.since_ns;
	finding->bytes_per_second = trend.bytes_per_second;
	say_growth(explanation, finding, whole_grows ? "The heap" : "One part of the heap", trend,
		   held);
	if (replaced >= trend.grown_bytes / 2)
		say(&finding->text,
		    "It has also freed %s that it inherited, so it may only be replacing those blocks.",
		    human_bytes(replaced).text);
	if (is_shift) {
		say(&finding->text, "Other parts shrank, so the whole did not grow.");
		say(&finding->next_step, "A full cache does this when its contents change. "
					 "If there is none, find what should free these blocks.");
		return;
	}
	say_time_left(explanation, finding, trend);
	advise(explanation, finding);
}

static void say_no_history(struct explanation *explanation, struct finding *finding)
{
	say(&finding->text, "It has no history, so there is no telling what grew.");
	if (explanation->snapshot->ledger_version < 2)
		say(&finding->text, "The first release of the library keeps none.");
	say(&finding->next_step,
	    explanation->can_watch ? "Watch it from now on:" : "See all that is known:");
	say(&finding->next_command,
	    explanation->can_watch ? "heapledger record %s --html page.html" :
				     "heapledger report %s",
	    explanation->target);
}

static int64_t inherited_bytes(const struct explanation *explanation)
{
	int64_t bytes = snapshot_global(explanation->snapshot)->inherited_bytes;

	return bytes > 0 ? bytes : 0;
}

/* The flag of `profile top` for a process that inherited most of its heap. */
static const char *telling_figure(const struct explanation *explanation)
{
	return inherited_bytes(explanation) > explanation->heap_bytes ?
		       " --figure inherited-bytes" :
		       "";
}

static void say_too_short(struct explanation *explanation, struct finding *finding)
{
	say(&finding->text, "That is too little history to tell what grows.");
	say(&finding->next_step, explanation->can_watch ?
					 "Ask again after a few more seconds under load:" :
					 "See what holds its memory:");
	say(&finding->next_command, "heapledger %s %s%s",
	    explanation->can_watch ? "explain" : "profile top", explanation->target,
	    explanation->can_watch ? "" : telling_figure(explanation));
}

static bool any_series_grows(const struct snapshot *snapshot)
{
	for (struct series series = { 0 }; series_next(snapshot, &series);)
		if (trend_in(snapshot, series).kind == TREND_GROWING)
			return true;
	return false;
}

static void say_steady(struct explanation *explanation, struct finding *finding, struct trend whole)
{
	const struct history_row *last = &explanation->global.epochs[explanation->global.count - 1];
	int64_t life_ns = explanation->end_ns - explanation->start_ns;

	finding->bytes_per_second = 0;
	if (whole.kind == TREND_GROWING) {
		finding->bytes_per_second = whole.bytes_per_second;
		say(&finding->text, "The heap gained only %s, which is too little to matter.",
		    rate_phrase(explanation, whole, whole.since_ns).text);
	} else if (any_series_grows(explanation->snapshot)) {
		say(&finding->text,
		    "The heap %s steady. What rises in the table memory_trends is too small or too uncertain to matter.",
		    explanation->can_watch ? "is" : "was");
	} else {
		say(&finding->text, "Nothing in the heap %s growing.",
		    explanation->can_watch ? "is" : "was");
	}
	if (whole.kind == TREND_STEADY && whole.since_ns - explanation->start_ns > life_ns / 10) {
		finding->since_ns = whole.since_ns;
		say(&finding->text, "It reached this level at %s.",
		    explanation_clock(explanation, whole.since_ns).text);
	}
	if (last->end_ns - last->start_ns > life_ns / 10 && explanation->state == STATE_RUNNING)
		say(&finding->text, "It has hardly used the heap since %s.",
		    explanation_clock(explanation, last->start_ns).text);
	if (explanation->state == STATE_RUNNING)
		say(&finding->next_step,
		    "A leak shows only while its code runs, so ask again under the usual load.");
	say(&finding->next_step, "To use less memory, start with the largest stacks:");
	say(&finding->next_command, "heapledger profile top %s%s", explanation->target,
	    explanation->state == STATE_EXITED ? " --figure peak-bytes" :
						 telling_figure(explanation));
}

void find_the_rest(struct explanation *explanation)
{
	struct trend whole = trend_of(explanation->global, TREND_COUNTED_ERROR_BYTES);
	struct finding *finding = explanation_add(explanation, "other_holders");
	bool has_answer = explanation->finding_count > 1;
	int64_t least_bytes = explanation->heap_bytes / 10 + inherited_bytes(explanation) / 10;

	holders_offer_largest(explanation, finding,
			      has_answer && least_bytes < LEAST_OTHER_BYTES ? LEAST_OTHER_BYTES :
									      least_bytes);
	if (has_answer) {
		say(&finding->text, "Other large parts of the heap:");
		explanation->finding_count -= !finding->holder_count;
		return;
	}
	if (!explanation->global.count) {
		finding->kind = "no_history";
		say_no_history(explanation, finding);
	} else if (whole.kind == TREND_UNKNOWN) {
		finding->kind = "too_short";
		say_too_short(explanation, finding);
	} else {
		finding->kind = "steady";
		say_steady(explanation, finding, whole);
	}
	finding->holders_title = "The largest parts of the heap:";
}
