#include "cli/explain/explanation.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"

struct finding *explanation_add(struct explanation *explanation, const char *kind)
{
	assert(explanation->finding_count < MOST_FINDINGS);
	struct finding *finding = &explanation->findings[explanation->finding_count++];

	*finding = (struct finding){
		.kind = kind,
		.text = writer_growing(&explanation->snapshot->arena),
		.next_step = writer_growing(&explanation->snapshot->arena),
		.next_command = writer_growing(&explanation->snapshot->arena),
		.bytes = FIGURE_NULL,
		.since_ns = FIGURE_NULL,
		.bytes_per_second = FIGURE_NULL,
	};
	return finding;
}

const struct finding *explanation_find(const struct explanation *explanation, const char *kind)
{
	for (size_t i = 0; i < explanation->finding_count; i++)
		if (!strcmp(explanation->findings[i].kind, kind))
			return &explanation->findings[i];
	return NULL;
}

int64_t explanation_part(const struct explanation *explanation, enum outside_part part)
{
	const struct resident_row *rows = explanation->snapshot->tables[TABLE_RESIDENT].rows;

	return explanation->has_parts ? rows[part].bytes : FIGURE_NULL;
}

int64_t explanation_held_bytes(const struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	int64_t heap = explanation->heap_bytes;

	if (total->inherited_bytes > 0 &&
	    __builtin_add_overflow(heap, total->inherited_bytes, &heap))
		return INT64_MAX;
	return total->resident_bytes > heap ? total->resident_bytes : heap;
}

void finding_offer(struct finding *finding, struct holder holder)
{
	size_t at = finding->holder_count;

	finding->holder_count += at < MOST_HOLDERS;
	for (; at > 0 && finding->holders[at - 1].rank < holder.rank; at--)
		if (at < MOST_HOLDERS)
			finding->holders[at] = finding->holders[at - 1];
	if (at < MOST_HOLDERS)
		finding->holders[at] = holder;
}

void say(struct writer *text, const char *format, ...)
{
	va_list arguments;

	writer_text(text, text->length ? " " : "");
	va_start(arguments, format);
	writer_vformat(text, format, arguments);
	va_end(arguments);
}

struct phrase explanation_clock(const struct explanation *explanation, int64_t time_ns)
{
	int64_t day_ns = 24 * 3600 * NS_PER_SECOND;
	time_t seconds = time_ns / NS_PER_SECOND;
	struct phrase phrase = { "?" };
	struct tm date;

	if (gmtime_r(&seconds, &date))
		strftime(phrase.text, sizeof(phrase.text),
			 time_ns / day_ns == explanation->end_ns / day_ns ? "%T" : "%F %R", &date);
	return phrase;
}

void say_growth(const struct explanation *explanation, struct finding *finding, const char *subject,
		struct trend trend, int64_t held_bytes)
{
	/* The fitted line may rise past the last level if the growth has just slowed. */
	bool overshoots = held_bytes != FIGURE_NULL && held_bytes < trend.grown_bytes;

	say(&finding->text, "%s grew by %s from %s %s, %s in all.", subject,
	    rate_phrase(explanation, trend, trend.since_ns).text,
	    explanation_clock(explanation, trend.since_ns).text,
	    explanation->can_watch ? "UTC until now" : "until the end",
	    human_bytes(overshoots ? held_bytes : trend.grown_bytes).text);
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

struct phrase rate_phrase(const struct explanation *explanation, struct trend trend,
			  int64_t since_ns)
{
	static const struct {
		double seconds;
		const char *name;
	} units[] = {
		{ 86400, "a day" }, { 3600, "an hour" }, { 60, "a minute" }, { 1, "a second" }
	};
	double seconds = fmax((double)(explanation->end_ns - trend.since_ns) / NS_PER_SECOND, 1);
	struct phrase phrase;
	size_t i = 0;

	while (i + 1 < ARRAY_LENGTH(units) &&
	       (double)(explanation->end_ns - since_ns) < 2 * units[i].seconds * NS_PER_SECOND)
		i++;
	writer_print(
		phrase.text, sizeof(phrase.text), "%s %s",
		human_bytes(llround((double)trend.grown_bytes / seconds * units[i].seconds)).text,
		units[i].name);
	return phrase;
}
