#include "cli/profile/folded.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/profile/jemalloc_source.h"

struct folded_line {
	const struct function **functions; /* outermost first */
	size_t depth;
	int64_t figure;
};

static struct folded_line fold(const struct named_stack *stack, enum heap_figure figure)
{
	struct folded_line line = { .figure = stack->figures[figure] };

	for (size_t at = stack->depth; at--;) {
		const struct site *site = stack->sites[at];

		for (size_t i = site->frame_count; i--;) {
			line.functions = array_grow(line.functions, line.depth, sizeof(void *));
			line.functions[line.depth++] = site->frames[i].function;
		}
	}
	return line;
}

/* Functions that are printed alike count as one, whatever their modules. */
static int compare_functions(const struct function *a, const struct function *b)
{
	int order = a == b ? 0 : strcmp(a->name, b->name);

	if (!order && a->line && b->line)
		order = strcmp(basename(a->file), basename(b->file));
	return order ? order : ORDER(a->line, b->line);
}

static int compare_lines(const void *left, const void *right)
{
	const struct folded_line *a = left, *b = right;

	for (size_t i = 0; i < a->depth && i < b->depth; i++) {
		int order = compare_functions(a->functions[i], b->functions[i]);

		if (order)
			return order;
	}
	return ORDER(a->depth, b->depth);
}

static void print_text(const char *text, FILE *out)
{
	while (*text) {
		size_t length = strcspn(text, ";");

		fwrite(text, 1, length, out);
		if (text[length])
			fputs("\\x3b", out);
		text += length + !!text[length];
	}
}

static void print_line(const struct folded_line *line, FILE *out)
{
	for (size_t i = 0; i < line->depth; i++) {
		const struct function *function = line->functions[i];

		print_text(function->name, out);
		if (function->line) {
			fputc(' ', out);
			print_text(basename(function->file), out);
			fprintf(out, ":%d", function->line);
		}
		fputc(i + 1 < line->depth ? ';' : ' ', out);
	}
	fprintf(out, "%ld\n", line->figure);
}

void folded_print(const struct named_profile *profile, enum heap_figure figure, FILE *out)
{
	size_t count = profile->stack_count;
	struct folded_line *lines = cli_must(calloc(count + 1, sizeof(*lines)));

	for (size_t i = 0; i < count; i++)
		lines[i] = fold(&profile->stacks[i], figure);
	array_sort(lines, count, sizeof(*lines), compare_lines);
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < count && compare_lines(&lines[i], &lines[i + 1]) == 0)
			lines[i + 1].figure += lines[i].figure;
		else if (lines[i].figure)
			print_line(&lines[i], out);
		free(lines[i].functions);
	}
	free(lines);
}

bool folded_write(const struct profile_place *place, FILE *out)
{
	struct named_profile profile = { 0 };
	bool read = jemalloc_source_add(&profile, place);

	if (read)
		folded_print(&profile, LIVE_BYTES, out);
	named_release(&profile);
	return read;
}
