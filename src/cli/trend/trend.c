/*
 * Load comes and goes, but a leak lifts the floor. So the rule takes spans of every length that end
 * at the end of the series, cuts each into windows, and fits a line to the windows' lowest values.
 */
#include "cli/trend/trend.h"

#include <math.h>

#include "base/os.h"
#include "base/writer.h"

enum {
	LEAST_SERIES_MS = 2000,
	LEAST_SPAN_MS = 1000,
	LEAST_SPAN_EPOCHS = 6,
	LEAST_GROWTH_BYTES = 64 * 1024,
	/* Wide windows see under a slow sawtooth, and narrow ones tell a ramp from a step. */
	MOST_WINDOWS = 32,
	LEAST_WINDOWS = 8,
	/* A staircase of n equal steps rises by 3.5 n times its scatter round the line. */
	LEAST_RISE_OVER_SCATTER = 14,
	/* There are many short spans, and so many chances for noise to look like a line. */
	LEAST_RISE_OVER_SCATTER_IF_SHORT = 23,
	/* The pauses of a floor are the times that it takes to gain this part of its rise. */
	PAUSE_PARTS = 16,
};

/* The end of a series, from one of its epochs on. Times within it are seconds from its start. */
struct span {
	const struct history_row *oldest, *first, *last;
	double seconds;
};

struct point {
	double time, bytes;
};

/* A line through the floor of a span. */
struct line {
	double start_bytes, bytes_per_second, rise_bytes;
	double fit; /* the square of the rise over the scatter; 0 if the span is not growing */
};

/* fmin and fmax are calls of libm, which would take half of the time. */
static double lesser(double a, double b)
{
	return a < b ? a : b;
}

static double greater(double a, double b)
{
	return a > b ? a : b;
}

static double square(double value)
{
	return value * value;
}

/* A damaged ledger may hold any figure, and a conversion that overflows is undefined. */
static int64_t rounded(double value)
{
	return (int64_t)greater(lesser(value + 0.5, 0x1p62), -0x1p62);
}

static double seconds_between(int64_t from_ns, int64_t to_ns)
{
	return ((double)to_ns - (double)from_ns) * (1.0 / NS_PER_SECOND);
}

static double time_in(const struct span *span, int64_t time_ns)
{
	return seconds_between(span->first->start_ns, time_ns);
}

/* An epoch is taken to rise evenly from its low to the next one's, as far as its high allows. */
static double floor_at(const struct span *span, const struct history_row *epoch, double time)
{
	double start = time_in(span, epoch->start_ns), low = (double)epoch->low_bytes;
	double width = seconds_between(epoch->start_ns, epoch->end_ns);

	if (epoch == span->last || time <= start || width <= 0)
		return low;
	double rise = lesser((double)epoch->high_bytes, (double)epoch[1].low_bytes) - low;

	return low + greater(rise, 0) * (time - start) / width;
}

static void find_floors(const struct span *span, struct point *floors, int windows)
{
	const struct history_row *epoch = span->first;
	double width = span->seconds / windows;

	for (int i = 0; i < windows; i++) {
		double from = width * i, to = from + width;

		while (epoch < span->last && time_in(span, epoch->end_ns) <= from)
			epoch++;
		floors[i] = (struct point){ from, floor_at(span, epoch, from) };
		while (epoch < span->last && time_in(span, epoch[1].start_ns) < to)
			if ((double)(++epoch)->low_bytes < floors[i].bytes)
				floors[i] = (struct point){ time_in(span, epoch->start_ns),
							    (double)epoch->low_bytes };
	}
}

/* By least squares. */
static struct line fit_line(const struct span *span, int windows)
{
	struct point floors[MOST_WINDOWS], mean = { 0 };
	double times = 0, products = 0, scatter = 0;

	find_floors(span, floors, windows);
	for (int i = 0; i < windows; i++) {
		mean.time += floors[i].time;
		mean.bytes += floors[i].bytes;
	}
	mean = (struct point){ mean.time / windows, mean.bytes / windows };
	for (int i = 0; i < windows; i++) {
		times += square(floors[i].time - mean.time);
		products += (floors[i].time - mean.time) * (floors[i].bytes - mean.bytes);
	}
	if (products <= 0 || times <= 0)
		return (struct line){ 0 };
	double slope = products / times, start = mean.bytes - slope * mean.time;
	double rise = slope * span->seconds;

	for (int i = 0; i < windows; i++)
		scatter += square(floors[i].bytes - start - slope * floors[i].time);
	scatter /= windows - 2;
	/* Few points fall on a line by chance, so they must lie closer to it. */
	scatter *= 1 + (double)LEAST_WINDOWS / windows;
	/* The added term keeps a short span from winning by a perfect fit. */
	return (struct line){ start, slope, rise,
			      square(rise) / (scatter + square(rise / 100) + square(4096)) };
}

/* By five standard deviations of a difference. The variance of an estimate goes with its level. */
static bool exceeds_error(const struct line *line, double error_bytes)
{
	double start = greater(line->start_bytes, 0);
	double variance = square(error_bytes / 2) * (1 + start / (start + line->rise_bytes));

	return line->rise_bytes >= LEAST_GROWTH_BYTES && square(line->rise_bytes) >= 25 * variance;
}

/* Any slow curve looks straight from close by, so a short span must also add 2% to the level. */
static bool is_clear(const struct span *span, const struct line *line)
{
	bool is_short = span->seconds < -time_in(span, span->oldest->start_ns);

	if (!is_short)
		return line->fit >= square(LEAST_RISE_OVER_SCATTER);
	return line->fit >= square(LEAST_RISE_OVER_SCATTER_IF_SHORT) &&
	       line->rise_bytes >= line->start_bytes / 50;
}

static double lowest_since(const struct span *span, double time)
{
	double lowest = (double)span->last->low_bytes;

	for (const struct history_row *epoch = span->last;
	     epoch >= span->first && time_in(span, epoch->end_ns) > time; epoch--)
		lowest = lesser(lowest, floor_at(span, epoch, time));
	return lowest;
}

static double highest_since(const struct span *span, double time)
{
	double highest = (double)span->last->high_bytes;

	for (const struct history_row *epoch = span->last;
	     epoch > span->first && time_in(span, epoch->start_ns) > time; epoch--)
		highest = greater(highest, (double)epoch->high_bytes);
	return highest;
}

/* A cache that has filled rests for longer than it did while it filled. A leak in steps does not.
 */
static bool is_still_rising(const struct span *span, const struct line *line)
{
	double level = lowest_since(span, span->seconds * (1 - 1.0 / MOST_WINDOWS));
	double until = span->seconds, last_pause = 0, longest = 0, second_longest = 0;
	int rises = 0;

	if (level < line->start_bytes + line->rise_bytes * 0.7)
		return false;
	for (const struct history_row *epoch = span->last; epoch >= span->first; epoch--) {
		if ((double)epoch->low_bytes > level - line->rise_bytes / PAUSE_PARTS)
			continue;
		double pause = until - time_in(span, epoch->start_ns);

		until -= pause;
		level = (double)epoch->low_bytes;
		if (!rises++) {
			last_pause = pause;
			continue;
		}
		second_longest = greater(second_longest, lesser(longest, pause));
		longest = greater(longest, pause);
	}
	return rises >= 4 && last_pause <= 2 * second_longest;
}

/*
 * The morning of a daily cycle rises like a leak, but to a level that the series has had before.
 * One spike is no precedent: the level must have been reached at two times well apart.
 */
static bool has_precedent(const struct span *span, const struct line *line)
{
	const struct history_row *earliest = NULL;
	double high = highest_since(span, span->seconds * 3 / 4);

	for (const struct history_row *epoch = span->oldest; epoch < span->first; epoch++) {
		if ((double)epoch->high_bytes < high - line->rise_bytes / 2)
			continue;
		earliest = earliest ? earliest : epoch;
		if (seconds_between(earliest->end_ns, epoch->start_ns) >= span->seconds / 2)
			return true;
	}
	return false;
}

static struct line judge_span(const struct span *span, double error_bytes)
{
	struct line best = { 0 };

	for (int windows = MOST_WINDOWS; windows >= LEAST_WINDOWS; windows /= 2) {
		struct line line = fit_line(span, windows);

		if (line.fit > best.fit && exceeds_error(&line, error_bytes) &&
		    is_clear(span, &line) && is_still_rising(span, &line) &&
		    !has_precedent(span, &line))
			best = line;
	}
	return best;
}

/* Tries spans from the shortest on, and keeps the longest that fits about as well as any. */
static struct trend find_growth(struct span span, double error_bytes)
{
	struct trend trend = { 0 };
	double lowest = (double)span.last->low_bytes, tried_seconds = 0, best_fit = 0;

	for (size_t count = 1; count <= (size_t)(span.last - span.oldest) + 1; count++) {
		span.first = span.last - (count - 1);
		span.seconds = time_in(&span, span.last->end_ns);
		lowest = lesser(lowest, (double)span.first->low_bytes);
		if (count < LEAST_SPAN_EPOCHS || span.seconds < LEAST_SPAN_MS / 1e3 ||
		    (span.seconds < tried_seconds * 1.04 && span.first > span.oldest) ||
		    (double)span.last->low_bytes - lowest <
			    greater(LEAST_GROWTH_BYTES, error_bytes))
			continue;
		struct line line = judge_span(&span, error_bytes);

		tried_seconds = span.seconds;
		if (line.fit <= best_fit / 4)
			continue;
		best_fit = greater(best_fit, line.fit);
		trend = (struct trend){ TREND_GROWING, rounded(greater(line.bytes_per_second, 1)),
					span.first->start_ns, rounded(line.rise_bytes) };
	}
	return trend;
}

/* When the series first rose to its present level, or last came down from a higher one. */
static int64_t steady_since_ns(const struct span *whole, double error_bytes)
{
	double floor = lowest_since(whole, whole->seconds * (1 - 1.0 / MOST_WINDOWS));
	double ceiling = highest_since(whole, whole->seconds * 7 / 8);
	const struct history_row *epoch = whole->last;

	while (epoch > whole->first && (double)epoch[-1].low_bytes <= ceiling * 1.1 + error_bytes)
		epoch--;
	while (epoch < whole->last && (double)epoch->high_bytes < floor * 0.98 - error_bytes)
		epoch++;
	return epoch->start_ns;
}

struct trend trend_of(struct series series, int64_t error_bytes)
{
	if (!series.count)
		return (struct trend){ TREND_UNKNOWN, 0, 0, 0 };
	struct span whole = { series.epochs, series.epochs, &series.epochs[series.count - 1], 0 };
	double error = greater((double)error_bytes, 0);

	whole.seconds = time_in(&whole, whole.last->end_ns);
	if (whole.seconds < LEAST_SERIES_MS / 1e3)
		return (struct trend){ TREND_UNKNOWN, 0, 0, 0 };
	struct trend growth = find_growth(whole, error);

	if (growth.kind == TREND_GROWING)
		return growth;
	return (struct trend){ TREND_STEADY, 0, steady_since_ns(&whole, error), 0 };
}

struct phrase trend_rate(double bytes_per_second, int64_t length_ns)
{
	static const struct {
		double seconds;
		const char *name;
	} units[] = {
		{ 86400, "a day" }, { 3600, "an hour" }, { 60, "a minute" }, { 1, "a second" }
	};
	struct phrase phrase;
	size_t i = 0;

	while (i + 1 < ARRAY_LENGTH(units) &&
	       (double)length_ns < 2 * units[i].seconds * NS_PER_SECOND)
		i++;
	writer_print(phrase.text, sizeof(phrase.text), "%s %s",
		     human_bytes((int64_t)fmin(bytes_per_second * units[i].seconds, 0x1p62)).text,
		     units[i].name);
	return phrase;
}
