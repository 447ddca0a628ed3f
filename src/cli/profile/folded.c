#include "cli/profile/folded.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/profile/profile.h"

struct folded_line {
	const struct function **functions; /* outermost first */
	size_t depth;
	int64_t figure;
};

static struct folded_line fold(const struct profile_stack *stack, enum stack_figure figure)
{
	struct folded_line line = { .figure = profile_share(stack, figure).value };

	for (struct frame_walk walk = stack->leaf; line.figure && frame_walk_next(&walk);)
		line.depth++;
	line.functions = cli_must(calloc(line.depth + 1, sizeof(void *)));
	size_t at = line.depth;

	for (struct frame_walk walk = stack->leaf; at && frame_walk_next(&walk);)
		line.functions[--at] = profile_function(walk.frame);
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

void folded_print(const struct profile *profile, enum stack_figure figure, FILE *out)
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
