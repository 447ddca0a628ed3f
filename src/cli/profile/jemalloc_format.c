/*
 * --- symbol                            these four lines only from `jeprof --raw`
 * 0xADDRESS NAME--NAME
 * ---
 * --- heap
 * heap_v2/PERIOD
 *   t*: BLOCKS: BYTES [BLOCKS: BYTES]    the process, and then a line for each thread
 * @ ADDRESS ADDRESS ...
 *   t*: BLOCKS: BYTES [BLOCKS: BYTES]    this stack, and then a line for each thread
 *
 * MAPPED_LIBRARIES:
 * a copy of /proc/PID/maps, or on macOS lines of "START-END: PATH"
 */
#include "cli/profile/jemalloc_format.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "cli/common/array.h"

/* The file has the figures before PEAK_BYTES, in their order. */
enum { LINE_BYTES = 1 << 16, FILE_FIGURES = PEAK_BYTES };

/* No sum of figures below this can overflow. */
#define LARGEST_TOTAL 0x1p62

#define DELETED_MARK " (deleted)"

struct parser {
	struct heap *heap;
	bool has_symbols, has_header;
	bool wants_figures;		 /* the last stack has none yet */
	double fractions[STACK_FIGURES]; /* what rounding has left over so far */
	uint64_t mapped_end;
};

/* Each take_ function passes over blanks, and moves the cursor on if it finds what it wants. */
static bool take_text(const char **cursor, const char *text)
{
	const char *start = *cursor + strspn(*cursor, " \t");

	if (strncmp(start, text, strlen(text)) != 0)
		return false;
	*cursor = start + strlen(text);
	return true;
}

static bool take_number(const char **cursor, int base, uint64_t *number)
{
	const char *start = *cursor + strspn(*cursor, " \t");
	char *end;

	if (!isxdigit((unsigned char)*start))
		return false;
	errno = 0;
	*number = strtoull(start, &end, base);
	if (errno || end == start)
		return false;
	*cursor = end;
	return true;
}

static bool at_end(const char *cursor)
{
	return !cursor[strspn(cursor, " \t")];
}

static void parse_symbol(struct heap *heap, const char *line)
{
	uint64_t address;

	if (!take_number(&line, 16, &address) || at_end(line))
		return;
	array_add(heap->symbols, heap->symbol_count,
		  (struct heap_symbol){ address, cli_must(strdup(line + strspn(line, " \t"))) });
}

static const char *parse_header(struct parser *parser, const char *line)
{
	struct heap *heap = parser->heap;

	parser->has_symbols |= heap->line == 1 && take_text(&line, "--- symbol");
	parser->has_header = take_text(&line, "heap_v2/");
	if (!parser->has_header && take_text(&line, "0x"))
		parse_symbol(heap, line);
	if (!parser->has_header)
		return parser->has_symbols ? NULL : "it does not begin with heap_v2/";
	if (!take_number(&line, 10, &heap->period_bytes) || !at_end(line) ||
	    heap->period_bytes > INT64_MAX)
		return "the sampling period is not a number of bytes";
	return NULL;
}

static const char *parse_stack(struct parser *parser, const char *line)
{
	struct heap *heap = parser->heap;

	heap->stacks = array_grow(heap->stacks, heap->stack_count, sizeof(*heap->stacks));
	struct heap_stack *stack = &heap->stacks[heap->stack_count++];

	*stack = (struct heap_stack){ 0 };
	parser->wants_figures = true;
	do {
		/* A stack that could not be unwound is empty, and gets the address 0. */
		uint64_t address = 0;

		if (!at_end(line) && !take_number(&line, 16, &address))
			return "a stack holds something other than addresses";
		/* A return address may already belong to the next line, or the next function. */
		if (stack->depth && address)
			address--;
		array_add(stack->addresses, stack->depth, address);
	} while (!at_end(line));
	return NULL;
}

/* Sampling is a Poisson process: a block is seen with the chance 1 - exp(-size / period). */
static double scale_of(uint64_t blocks, uint64_t bytes, uint64_t period_bytes)
{
	if (!blocks || !bytes || !period_bytes)
		return 1;
	return -1 / expm1(-(double)bytes / (double)blocks / (double)period_bytes);
}

/* Fractions are carried to the next stack, so that whole numbers add up to the unrounded total. */
static bool add_estimate(struct parser *parser, enum stack_figure figure, double estimate)
{
	struct heap *heap = parser->heap;
	double whole, carried;

	if (estimate + (double)heap->totals[figure] >= LARGEST_TOTAL)
		return false;
	parser->fractions[figure] =
		modf(parser->fractions[figure] + modf(estimate, &whole), &carried);
	int64_t rounded = (int64_t)whole + (int64_t)carried;

	heap->stacks[heap->stack_count - 1].figures[figure] = rounded;
	heap->totals[figure] += rounded;
	return true;
}

static const char *parse_figures(struct parser *parser, const char *line)
{
	static const char *const after[FILE_FIGURES] = { ":", "[", ":", "]" };
	uint64_t sampled[FILE_FIGURES];

	if (!parser->wants_figures)
		return parser->heap->stack_count ? "there are figures without a stack" : NULL;
	parser->wants_figures = false;
	for (int i = 0; i < FILE_FIGURES; i++)
		if (!take_number(&line, 10, &sampled[i]) || !take_text(&line, after[i]))
			return "a stack's figures are not 'BLOCKS: BYTES [BLOCKS: BYTES]'";
	for (int i = 0; i < FILE_FIGURES; i++) {
		const uint64_t *pair = &sampled[i - i % 2];
		double scale = scale_of(pair[0], pair[1], parser->heap->period_bytes);

		if (!add_estimate(parser, i, (double)sampled[i] * scale))
			return "the figures are larger than any heap";
	}
	return NULL;
}

struct mapping {
	uint64_t start, end, offset, inode;
	bool is_code, is_from_macos;
	const char *path;
};

static bool scan_mapping(const char *line, struct mapping *mapping)
{
	uint64_t device;

	if (!take_number(&line, 16, &mapping->start) || !take_text(&line, "-") ||
	    !take_number(&line, 16, &mapping->end))
		return false;
	if (take_text(&line, ":")) {
		mapping->is_code = mapping->is_from_macos = true;
		mapping->path = line + strspn(line, " \t");
		return mapping->start <= mapping->end;
	}
	if (strspn(line, " rwxps-") < strlen(" r-xp "))
		return false;
	mapping->is_code = line[strlen(" r-")] == 'x';
	line += strlen(" r-xp");
	if (!take_number(&line, 16, &mapping->offset) || !take_number(&line, 16, &device) ||
	    !take_text(&line, ":") || !take_number(&line, 16, &device) ||
	    !take_number(&line, 10, &mapping->inode))
		return false;
	mapping->path = line + strspn(line, " \t");
	return mapping->start < mapping->end;
}

/* Whether the file is mapped again from its start, or some of its code at another distance. */
static bool is_mapped_anew(const struct heap_module *module, const struct mapping *mapping)
{
	return module->code_end &&
	       (mapping->offset == 0 ||
		(mapping->is_code &&
		 mapping->start - mapping->offset != module->code_start - module->code_offset));
}

/* A module is a run of mappings of one file. */
static struct heap_module *module_of(struct heap *heap, const struct mapping *mapping)
{
	struct heap_module *last =
		heap->module_count ? &heap->modules[heap->module_count - 1] : NULL;
	size_t length = strlen(mapping->path), mark = strlen(DELETED_MARK);
	bool deleted = length > mark && !strcmp(mapping->path + length - mark, DELETED_MARK);
	char *path = cli_must(strndup(mapping->path, deleted ? length - mark : length));

	if (last && last->inode == mapping->inode && !strcmp(last->path, path) &&
	    !is_mapped_anew(last, mapping)) {
		free(path);
		return last;
	}
	heap->modules = array_grow(heap->modules, heap->module_count, sizeof(*last));
	last = &heap->modules[heap->module_count++];
	*last = (struct heap_module){
		.path = path,
		.inode = mapping->inode,
		.deleted = deleted,
		.base = mapping->start - (mapping->offset <= mapping->start ? mapping->offset : 0)
	};
	return last;
}

static const char *parse_mapping(struct parser *parser, const char *line)
{
	struct mapping mapping = { 0 };

	if (at_end(line))
		return NULL;
	if (!scan_mapping(line, &mapping))
		return "the list of mapped files holds something other than a mapping";
	parser->heap->is_from_macos |= mapping.is_from_macos;
	/* Linux's list is read in pieces while the program runs, so it can repeat itself. */
	if (mapping.path[0] != '/' || mapping.start == mapping.end ||
	    (mapping.start < parser->mapped_end && !mapping.is_from_macos))
		return NULL;
	parser->mapped_end = mapping.end;
	struct heap_module *module = module_of(parser->heap, &mapping);

	if (!mapping.is_code)
		return NULL;
	if (!module->code_end) {
		module->code_start = mapping.start;
		module->code_offset = mapping.offset;
	}
	module->code_end = mapping.end;
	return NULL;
}

static const char *parse_line(struct parser *parser, const char *line)
{
	if (parser->heap->has_map)
		return parse_mapping(parser, line);
	if (take_text(&line, "t*:"))
		return parse_figures(parser, line);
	if (parser->wants_figures)
		return "a stack has no figures";
	if (take_text(&line, "@"))
		return parse_stack(parser, line);
	/* Anything else is a thread's share, or was added by a later jemalloc. */
	parser->heap->has_map = take_text(&line, "MAPPED_LIBRARIES:");
	return NULL;
}

static int compare_code_starts(const void *left, const void *right)
{
	const struct heap_module *a = left, *b = right;

	return ORDER(a->code_start, b->code_start);
}

/* Sorts the modules, and drops those that have no code or overlap the one before. */
static void order_modules(struct heap *heap)
{
	size_t kept = 0;

	array_sort(heap->modules, heap->module_count, sizeof(*heap->modules), compare_code_starts);
	array_each(module, heap->modules, heap->module_count) {
		if (module->code_end > module->code_start && module->base <= module->code_start &&
		    (!kept || module->code_start >= heap->modules[kept - 1].code_end))
			heap->modules[kept++] = *module;
		else
			free(module->path);
	}
	heap->module_count = kept;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct heap_symbol *a = left, *b = right;

	return ORDER(a->address, b->address);
}

const char *heap_parse(struct heap *heap, FILE *in)
{
	struct parser parser = { .heap = heap };
	char line[LINE_BYTES];

	for (heap->line = 1; fgets(line, sizeof(line), in); heap->line++) {
		char *end = strchr(line, '\n');

		if (!end && heap->line > 1)
			return feof(in) ? "it is cut short" : "a line is too long, or is not text";
		if (end)
			end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
		const char *fault =
			parser.has_header ? parse_line(&parser, line) : parse_header(&parser, line);

		if (fault)
			return fault;
	}
	if (ferror(in))
		return strerror(errno);
	if (heap->line == 1)
		return "it is empty";
	if (!parser.has_header)
		return "no heap_v2/ follows its symbols";
	order_modules(heap);
	array_sort(heap->symbols, heap->symbol_count, sizeof(*heap->symbols), compare_symbols);
	return parser.wants_figures || heap->line == 2 ? "it is cut short" : NULL;
}

void heap_release(struct heap *heap)
{
	for (size_t i = 0; i < heap->stack_count; i++)
		free(heap->stacks[i].addresses);
	for (size_t i = 0; i < heap->module_count; i++)
		free(heap->modules[i].path);
	for (size_t i = 0; i < heap->symbol_count; i++)
		free(heap->symbols[i].names);
	free(heap->symbols);
	free(heap->stacks);
	free(heap->modules);
	*heap = (struct heap){ 0 };
}

const struct heap_module *heap_module_at(const struct heap *heap, uint64_t address)
{
	size_t at = array_first_above(heap->modules, heap->module_count, code_start, address);

	return at && address < heap->modules[at - 1].code_end ? &heap->modules[at - 1] : NULL;
}

const char *heap_names_at(const struct heap *heap, uint64_t address)
{
	size_t at = array_first_above(heap->symbols, heap->symbol_count, address, address);

	return at && heap->symbols[at - 1].address == address ? heap->symbols[at - 1].names : NULL;
}
