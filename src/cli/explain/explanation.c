#include "cli/explain/explanation.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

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

int64_t time_parse(const char *text)
{
	struct tm date = { 0 };
	const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S.", &date) : NULL;

	return rest ? timegm(&date) * NS_PER_SECOND + strtol(rest, NULL, 10) * 1000000 : 0;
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
