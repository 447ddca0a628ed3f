#include "cli/metrics/exposition.h"

#include <string.h>

#include "base/escape.h"
#include "base/os.h"
#include "base/texts.h"
#include "cli/common/array.h"

static bool is_counter(const struct metric_series *series)
{
	return strstr(series->name, "_total");
}

void exposition_label(struct writer *labels, const char *name, const char *value)
{
	char shown[LABEL_VALUE_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	/* The format could carry control characters, but it is also read at terminals. */
	escape_terminal(&out, value);
	writer_format(labels, "%s%s=\"", labels->length ? "," : "", name);
	for (const char *at = shown; *at; at++)
		writer_format(labels, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	writer_text(labels, "\"");
}

static int compare_series(const void *left, const void *right)
{
	const struct metric_series *a = left, *b = right;
	int order = compare_texts(a->name, b->name);

	return order ? order : strcmp(a->labels, b->labels);
}

void exposition_finish(struct exposition *exposition)
{
	struct metric_series *series = exposition->series;
	size_t kept = 0;

	if (exposition->arena.failed)
		cli_must(NULL);
	array_sort(series, exposition->count, sizeof(*series), compare_series);
	for (size_t i = 0; i < exposition->count; i++) {
		if (kept && compare_series(&series[kept - 1], &series[i]) == 0)
			series[kept - 1].value += series[i].value;
		else
			series[kept++] = series[i];
	}
	exposition->count = kept;
}

/*
 * A reader never waits, so it can miss a batch of frees on its way between two threads. Prometheus
 * would take that dip for a restart, and count the whole of the counter again.
 */
void exposition_hold_counters(struct exposition *exposition, const struct exposition *earlier)
{
	for (size_t i = 0; earlier->count && i < exposition->count; i++) {
		struct metric_series *now = &exposition->series[i];
		const struct metric_series *before =
			bsearch(now, earlier->series, earlier->count, sizeof(*now), compare_series);

		if (before && before->start_ns == now->start_ns && before->value > now->value &&
		    is_counter(now))
			now->value = before->value;
	}
}

void exposition_print(const struct exposition *exposition, FILE *out)
{
	array_each(series, exposition->series, exposition->count) {
		if (series == exposition->series || compare_texts(series[-1].name, series->name))
			fprintf(out, "# HELP heapledger_%s %s\n# TYPE heapledger_%s %s\n",
				series->name, series->help, series->name,
				is_counter(series) ? "counter" : "gauge");
		fprintf(out, "heapledger_%s{%s} ", series->name, series->labels);
		if (strstr(series->name, "_seconds"))
			fprintf(out, "%.3f\n", (double)series->value / NS_PER_SECOND);
		else
			fprintf(out, "%ld\n", series->value);
	}
}

void exposition_release(struct exposition *exposition)
{
	free(exposition->series);
	arena_release(&exposition->arena);
	*exposition = (struct exposition){ 0 };
}
