#include "report/growth_text.h"

#include <sys/param.h>

#include "base/human.h"
#include "report/mapping_sum.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/time_text.h"

enum { SECONDS_PER_HOUR = 3600, FAST_BYTES_PER_SECOND = 256 << 10 };

struct lines {
	struct writer *out;
	const struct snapshot *snapshot;
	const char *colour, *label;
	int64_t fastest_rate;
};

/* A slow leak is easier to judge by the hour. All lines have one unit, so that they compare. */
static struct phrase spell_rate(const struct lines *lines, int64_t rate)
{
	bool fast = MAX(rate, lines->fastest_rate) >= FAST_BYTES_PER_SECOND;
	struct phrase phrase = { "under 1 B/s" };

	if (rate)
		writer_print(phrase.text, sizeof(phrase.text), fast ? "%s/s" : "%s an hour",
			     human_bytes(fast ? rate : rate * SECONDS_PER_HOUR).text);
	return phrase;
}

/* `name` may be empty. `whole_rate` gets a line if it is not 0, and differs by over a quarter. */
static void write_rates(const struct lines *lines, const char *name, const struct trend_row *trend,
			int64_t whole_rate)
{
	int64_t rate = trend->growth_bytes_per_second, higher = MAX(rate, whole_rate);

	paragraph_write(
		lines->out, lines->colour, lines->label, "%s%sby %s%s%s", name, *name ? " " : "",
		spell_rate(lines, rate).text, trend->since_ns ? " since " : "",
		trend->since_ns ? time_text_clock(lines->snapshot, trend->since_ns).text : "");
	if (whole_rate > 0 && higher - MIN(rate, whole_rate) > higher / 4)
		paragraph_write(lines->out, NULL, "", "in all by %s",
				spell_rate(lines, whole_rate).text);
}

/* Names the most specific series that grows, and returns its trend; or returns NULL. */
static const struct trend_row *name_growing_part(struct writer *out,
						 const struct snapshot *snapshot)
{
	const struct trend_row *trend = stack_ranking_fastest(snapshot, SERIES_STACK);
	const struct stack_row *row = trend ? series_stack(snapshot, trend->stack_id) : NULL;

	if (row) {
		stack_text_label(out, snapshot, &row->stack);
		return trend;
	}
	trend = stack_ranking_fastest(snapshot, SERIES_POOL);
	if (!trend)
		trend = stack_ranking_fastest(snapshot, SERIES_EVENT);
	if (trend)
		writer_format(out, "%s %s", scope_words[trend->scope],
			      trend->name ? trend->name : "?");
	return trend;
}

static void write_heap(const struct lines *lines)
{
	char name[STACK_LABEL_BYTES], text[STACK_LABEL_BYTES];
	struct writer part_name = writer_fixed(name, sizeof(name));
	struct writer line = writer_fixed(text, sizeof(text));
	const struct trend_row *whole = stack_ranking_fastest(lines->snapshot, SERIES_GLOBAL);
	const struct trend_row *part = name_growing_part(&part_name, lines->snapshot);

	if (!whole && !part)
		return;
	paragraph_write_end(&line, name, SCREEN_COLUMNS - LABEL_COLUMNS);
	write_rates(lines, text, part ? part : whole, whole ? whole->growth_bytes_per_second : 0);
}

/* The heap's series leave the mappings out, so these get a line of their own. */
static void write_mappings(const struct lines *lines, struct trend sum)
{
	const struct mapping_row *row = stack_ranking_growing_mapping(lines->snapshot);
	char name[STACK_LABEL_BYTES];
	struct writer label = writer_fixed(name, sizeof(name));

	if (row) {
		writer_text(&label, "mappings of ");
		stack_text_short_label(&label, lines->snapshot, &row->stack);
		write_rates(lines, name, stack_ranking_fastest(lines->snapshot, SERIES_MAPPING),
			    sum.bytes_per_second);
	} else if (sum.kind == TREND_GROWING) {
		struct trend_row trend = { .growth_bytes_per_second = sum.bytes_per_second,
					   .since_ns = sum.since_ns };

		write_rates(lines, "mappings", &trend, 0);
	}
}

static struct trend trend_of_mappings(const struct snapshot *snapshot, struct arena *arena)
{
	const struct trend unknown = { .kind = TREND_UNKNOWN };

	if (snapshot_global(snapshot)->mapped_bytes < MAPPING_SUM_LEAST_GROWN_BYTES)
		return unknown;
	struct trend trend = trend_of(mapping_sum(snapshot, arena), TREND_COUNTED_ERROR_BYTES);

	return trend.grown_bytes >= MAPPING_SUM_LEAST_GROWN_BYTES ? trend : unknown;
}

static int64_t fastest_rate(const struct snapshot *snapshot, enum series_scope scope)
{
	const struct trend_row *trend = stack_ranking_fastest(snapshot, scope);

	return trend ? trend->growth_bytes_per_second : 0;
}

void growth_text_write(struct writer *out, const struct snapshot *snapshot, struct text_style style,
		       const char *label)
{
	struct trend sum = trend_of_mappings(snapshot, out->arena);
	int64_t mapped_rate = MAX(fastest_rate(snapshot, SERIES_MAPPING), sum.bytes_per_second);
	int64_t heap_rate =
		MAX(fastest_rate(snapshot, SERIES_GLOBAL), fastest_rate(snapshot, SERIES_STACK));
	struct lines lines = { out, snapshot, style.colour ? "1;33" : NULL, label,
			       MAX(mapped_rate, heap_rate) };

	if (heap_rate >= mapped_rate)
		write_heap(&lines);
	write_mappings(&lines, sum);
	if (heap_rate < mapped_rate)
		write_heap(&lines);
}
