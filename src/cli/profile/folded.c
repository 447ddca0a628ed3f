#include "cli/profile/folded.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/profile/named.h"

struct folded_line {
	const char **names; /* outermost first */
	size_t depth;
	int64_t figure;
};

static struct folded_line fold(const struct named_stack *stack, enum heap_figure figure)
{
	struct folded_line line = { .figure = stack->figures[figure] };

	for (size_t at = stack->depth; at--;) {
		const struct site *site = stack->sites[at];

		for (size_t i = site->frame_count; i--;) {
			line.names = array_grow(line.names, line.depth, sizeof(*line.names));
			line.names[line.depth++] = site->frames[i].function->name;
		}
	}
	return line;
}

static int compare_lines(const void *left, const void *right)
{
	const struct folded_line *a = left, *b = right;

	for (size_t i = 0; i < a->depth && i < b->depth; i++) {
		int order = a->names[i] == b->names[i] ? 0 : strcmp(a->names[i], b->names[i]);

		if (order)
			return order;
	}
	return ORDER(a->depth, b->depth);
}

static void print_line(const struct folded_line *line, FILE *out)
{
	for (size_t i = 0; i < line->depth; i++) {
		for (const char *rest = line->names[i]; *rest;) {
			size_t length = strcspn(rest, ";");

			fwrite(rest, 1, length, out);
			if (rest[length])
				fputs("\\x3b", out);
			rest += length + !!rest[length];
		}
		fputc(i + 1 < line->depth ? ';' : ' ', out);
	}
	fprintf(out, "%ld\n", line->figure);
}

void folded_print(const struct named_profile *profile, enum heap_figure figure, FILE *out)
{
	size_t count = profile->heap.stack_count;
	struct folded_line *lines = cli_must(calloc(count + 1, sizeof(*lines)));

	for (size_t i = 0; i < count; i++)
		lines[i] = fold(&profile->stacks[i], figure);
	array_sort(lines, count, sizeof(*lines), compare_lines);
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < count && compare_lines(&lines[i], &lines[i + 1]) == 0)
			lines[i + 1].figure += lines[i].figure;
		else if (lines[i].figure)
			print_line(&lines[i], out);
		free(lines[i].names);
	}
	free(lines);
}

bool folded_write(const struct profile_place *place, FILE *out)
{
	struct named_profile profile;
	struct naming naming = { .search.root = *place->root ? place->root : NULL };
	bool read = named_read(&profile, place->path, &naming);

	if (read)
		folded_print(&profile, LIVE_BYTES, out);
	named_release(&profile);
	return read;
}
