#include "cli/profile/ranking.h"

#include <string.h>

#include "base/human.h"
#include "cli/common/array.h"

struct tally {
	const struct function *function;
	int64_t self;
	int64_t total;
	const struct named_stack *counted; /* so that recursion counts a stack once */
};

static struct tally *tally_functions(const struct named_profile *profile, enum heap_figure figure)
{
	struct tally *tallies = cli_must(calloc(profile->function_count + 1, sizeof(*tallies)));

	for (size_t i = 0; i < profile->function_count; i++)
		tallies[i].function = profile->functions[i];
	for (size_t i = 0; i < profile->heap.stack_count; i++) {
		const struct named_stack *stack = &profile->stacks[i];

		tallies[stack->sites[0]->frames[0].function->index].self += stack->figures[figure];
		for (size_t at = 0; at < stack->depth; at++) {
			const struct site *site = stack->sites[at];

			for (size_t inlined = 0; inlined < site->frame_count; inlined++) {
				struct tally *tally =
					&tallies[site->frames[inlined].function->index];

				if (tally->counted != stack)
					tally->total += stack->figures[figure];
				tally->counted = stack;
			}
		}
	}
	return tallies;
}

static int compare_by_total(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	if (a->total != b->total)
		return ORDER(b->total, a->total);
	return a->self != b->self ? ORDER(b->self, a->self) :
				    strcmp(a->function->name, b->function->name);
}

static int compare_by_self(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return a->self != b->self ? ORDER(b->self, a->self) : compare_by_total(a, b);
}

static struct phrase show(int64_t value, enum heap_figure figure, bool exact)
{
	struct phrase number;

	if (!exact)
		return figure == LIVE_BYTES || figure == ALLOCATED_BYTES ? human_bytes(value) :
									   human_count(value);
	snprintf(number.text, sizeof(number.text), "%ld", value);
	return number;
}

static void print_heading(const struct heap *heap, const struct ranking *ranking, FILE *out)
{
	bool live = ranking->figure == LIVE_BYTES || ranking->figure == LIVE_BLOCKS;
	enum heap_figure bytes = live ? LIVE_BYTES : ALLOCATED_BYTES;
	enum heap_figure blocks = live ? LIVE_BLOCKS : ALLOCATED_BLOCKS;

	fprintf(out, "%s: %s%s in %s block%s, estimated from one sample every %s\n",
		live ? "Live" : "Ever allocated",
		show(heap->totals[bytes], bytes, ranking->exact).text, ranking->exact ? " B" : "",
		show(heap->totals[blocks], blocks, ranking->exact).text,
		heap->totals[blocks] == 1 ? "" : "s",
		human_bytes((int64_t)heap->period_bytes).text);
}

static void print_rows(const struct tally *tallies, size_t count, int64_t whole,
		       const struct ranking *ranking, FILE *out)
{
	int width = ranking->exact ? 13 : 9;

	fprintf(out, "\n%*s %6s  %*s %6s  %s\n", width, "SELF", "%", width, "TOTAL", "%",
		"FUNCTION");
	for (const struct tally *row = tallies; row < tallies + count; row++) {
		fprintf(out, "%*s %5.1f%%  %*s %5.1f%%  %s", width,
			show(row->self, ranking->figure, ranking->exact).text,
			100.0 * (double)row->self / (double)whole, width,
			show(row->total, ranking->figure, ranking->exact).text,
			100.0 * (double)row->total / (double)whole, row->function->name);
		if (*row->function->symbol)
			fprintf(out, "  [%s]", row->function->module);
		fputc('\n', out);
	}
}

void ranking_print(const struct named_profile *profile, const struct ranking *ranking, FILE *out)
{
	struct tally *tallies = tally_functions(profile, ranking->figure);
	size_t count = 0;

	array_sort(tallies, profile->function_count, sizeof(*tallies),
		   ranking->by_total ? compare_by_total : compare_by_self);
	while (count < profile->function_count && tallies[count].total)
		count++;
	size_t shown = ranking->limit && ranking->limit < count ? ranking->limit : count;

	print_heading(&profile->heap, ranking, out);
	if (count)
		print_rows(tallies, shown, profile->heap.totals[ranking->figure], ranking, out);
	else
		fputs("\nNo sampled block is live. jemalloc samples only what is allocated while\n"
		      "profiling is on: switch it on, let the program work, and then flush.\n",
		      out);
	if (shown < count)
		fprintf(out, "\n%s more; --limit 0 shows all.\n",
			human_count((int64_t)(count - shown)).text);
	free(tallies);
}
