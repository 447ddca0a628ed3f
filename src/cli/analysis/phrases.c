/* The words that all findings share. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/analysis/finders.h"
#include "report/stack_text.h"

void say(struct writer *text, const char *format, ...)
{
	va_list arguments;

	writer_text(text, text->length ? " " : "");
	va_start(arguments, format);
	writer_vformat(text, format, arguments);
	va_end(arguments);
}

const char *verdict_is(const struct verdict *verdict)
{
	return verdict->can_watch ? "is" : "was";
}

const char *finding_label(const struct verdict *verdict, const struct finding *finding)
{
	if (!finding_is_rising(finding))
		return "memory";
	return verdict->state == PROCESS_RUNNING && !verdict->is_detached ? "growing" : "grew";
}

struct phrase verdict_clock(const struct verdict *verdict, int64_t time_ns)
{
	const int64_t day_ns = 24 * 3600 * NS_PER_SECOND;
	struct phrase phrase = { "?" };
	struct tm date;

	if (gmtime_r(&(time_t){ time_ns / NS_PER_SECOND }, &date))
		strftime(phrase.text, sizeof(phrase.text),
			 time_ns / day_ns == verdict->end_ns / day_ns ? "%T" : "%F %R", &date);
	return phrase;
}

struct phrase duration_phrase(int64_t length_ns)
{
	int64_t seconds = length_ns / NS_PER_SECOND;
	struct phrase phrase = human_duration(length_ns);

	if (seconds > 60 && seconds < 3600 && seconds % 60)
		writer_print(phrase.text, sizeof(phrase.text), "%ld min %ld s", seconds / 60,
			     seconds % 60);
	return phrase;
}

struct phrase rate_phrase(const struct verdict *verdict, struct trend trend, int64_t since_ns)
{
	double seconds = fmax((double)(verdict->judged_ns - trend.since_ns) / NS_PER_SECOND, 1);

	return trend_rate(known(trend.grown_bytes) / seconds, verdict->judged_ns - since_ns);
}

static void write_growth_headline(const struct verdict *verdict, struct finding *finding,
				  const char *subject)
{
	const struct finding_row *first = finding->rows;
	bool names_row = finding->row_count && first->trend.kind == TREND_GROWING;
	struct trend whole = finding->trend, trend = names_row ? first->trend : whole;

	if (!names_row)
		say(&finding->headline, "%s", subject);
	else if (!first->stacks)
		say(&finding->headline, "%s %s", scope_words[first->scope], first->name);
	else
		say(&finding->headline, "%s%s",
		    first->scope == SERIES_MAPPING ? "mappings of " : "", first->name);
	say(&finding->headline, "by %s since %s", rate_phrase(verdict, trend, whole.since_ns).text,
	    verdict_clock(verdict, trend.since_ns).text);
	if (llabs(whole.bytes_per_second - trend.bytes_per_second) > whole.bytes_per_second / 4)
		writer_format(&finding->headline, "; in all by %s",
			      rate_phrase(verdict, whole, whole.since_ns).text);
}

void say_growth(const struct verdict *verdict, struct finding *finding, const char *subject,
		const char *short_subject, struct trend trend, int64_t most_bytes)
{
	/* The fitted line may rise past the last level if the growth has just slowed. */
	finding->bytes = MIN(trend.grown_bytes, most_bytes);
	finding->trend = trend;
	say(&finding->text, "%s grew by %s from %s %s, %s%s in all.", subject,
	    rate_phrase(verdict, trend, trend.since_ns).text,
	    verdict_clock(verdict, trend.since_ns).text,
	    verdict->judged_ns < verdict->end_ns ? "until it freed its memory to exit" :
	    verdict->is_detached		 ? "until the detach" :
	    verdict->can_watch			 ? "UTC until now" :
						   "until the end",
	    snapshot_is_light(verdict->snapshot) ? "about " : "", human_bytes(finding->bytes).text);
	write_growth_headline(verdict, finding, short_subject);
}

void say_command(const struct verdict *verdict, struct finding *finding, const char *words,
		 const char *flags)
{
	const struct snapshot *snapshot = verdict->snapshot;
	const char *profiler = table_variable(snapshot, "jemalloc_profiling");

	/* A clean exit leaves no ledger. */
	if (!snapshot->target && verdict->state == PROCESS_EXITED) {
		say(&finding->next_step,
		    "run 'heapledger %s' on a dump, which HEAPLEDGER_OUTPUT=FILE.json saves.",
		    words);
		return;
	}
	say(&finding->next_command, "heapledger %s", words);
	if (snapshot->target)
		say(&finding->next_command, "%s", snapshot->target);
	else
		say(&finding->next_command, "%ld", verdict->pid);
	if (*flags)
		say(&finding->next_command, "%s", flags);
	/* For a pid with jemalloc's profiler, `profile top` would read that, and not the ledger. */
	if (!strncmp(words, "profile", strlen("profile")) &&
	    (snapshot->tables[TABLE_PROFILES].count ||
	     (verdict->can_watch && snapshot_uses_allocator(snapshot, "jemalloc") &&
	      (!profiler || !strcmp(profiler, "ON")))))
		say(&finding->next_command, "--source ledger");
}

static int64_t two_digits(int64_t estimate)
{
	int64_t unit = 1;

	while (estimate / unit >= 100)
		unit *= 10;
	return (estimate / unit + (estimate % unit > unit / 2)) * unit;
}

static void describe_blocks(struct writer *out, const struct finding_row *row)
{
	bool is_estimate = row->bytes_error > 0 && row->bytes > 0;
	int64_t count = is_estimate ? two_digits(row->count) : row->count;

	if (is_estimate)
		writer_format(out, " (±%ld%%)",
			      lround(fmax(100 * known(row->bytes_error) / known(row->bytes), 1)));
	writer_format(out, " in %s%s %s%s", is_estimate ? "~" : "", human_count(count).text,
		      row->scope == SERIES_OBJECT ? "object" : "block", count == 1 ? "" : "s");
}

static void describe_mappings(struct writer *out, const struct finding_row *row)
{
	writer_format(out, " in %s %s mapping%s", human_count(row->count).text,
		      ((const struct mapping_row *)row->stacks[0])->kind,
		      row->count == 1 ? "" : "s");
	if (row->resident_bytes != FIGURE_NULL)
		writer_format(out, ", %s resident", human_bytes(row->resident_bytes).text);
}

static void describe_row(const struct verdict *verdict, const struct finding *finding,
			 struct finding_row *row)
{
	static const enum stack_figure figures[] = { [HELD_AT_END] = LIVE_BYTES,
						     [HELD_AT_PEAK] = PEAK_BYTES,
						     [HELD_SINCE_FORK] = INHERITED_BYTES };
	struct writer out = writer_growing(&verdict->snapshot->arena);
	/* Only what a line holds at the end has an error to show. */
	bool is_rough = !row->stacks ?
				snapshot_is_light(verdict->snapshot) :
				row->measure != HELD_AT_END && row->scope != SERIES_MAPPING &&
					(row->scope == SERIES_OBJECT ||
					 !stack_text_is_exact(verdict->snapshot));

	if (row->scope == SERIES_STACK)
		row->bytes = MIN(row->bytes,
				 line_ranking_limit(verdict->snapshot, figures[row->measure]));
	writer_format(&out, "%s%s", is_rough ? "~" : "", human_bytes(row->bytes).text);
	if (row->measure != HELD_AT_END)
		writer_text(&out, row->measure == HELD_AT_PEAK ? " at the peak" : " inherited");
	else if (row->stacks)
		(row->scope == SERIES_MAPPING ? describe_mappings : describe_blocks)(&out, row);
	if (row->trend.kind == TREND_GROWING) {
		row->rate =
			rate_phrase(verdict, row->trend,
				    finding->trend.kind == TREND_GROWING ? finding->trend.since_ns :
									   row->trend.since_ns);
		writer_format(&out, ", growing by %s", row->rate.text);
	} else if (row->trend.kind == TREND_STEADY) {
		writer_format(&out, ", steady since %s",
			      verdict_clock(verdict, row->trend.since_ns).text);
	}
	if (!row->stacks)
		writer_format(&out, ", %s %s", scope_words[row->scope], row->name);
	else if (!row->stacks[0]->id)
		writer_text(&out, ", in stacks too small to keep apart");
	else if (row->pool)
		writer_format(&out, ", pool %s", row->pool);
	else if (row->stack_count > 1)
		writer_text(&out, ", in several pools");
	row->text = out.text;
}

void describe_rows(struct verdict *verdict)
{
	for (size_t i = 0; i < verdict->finding_count; i++)
		for (size_t j = 0; j < verdict->findings[i].row_count; j++)
			describe_row(verdict, &verdict->findings[i], &verdict->findings[i].rows[j]);
}
