#include "cli/profile/ranking.h"

#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/escape.h"
#include "base/human.h"
#include "cli/common/array.h"

enum { LEAST_NAME_COLUMNS = 16, TEXT_BYTES = 4 * 4096 + 1 };

struct tally {
	const struct function *function;
	int64_t self;
	int64_t total;
	struct error_sum self_error;
	const struct profile_stack *counted; /* so that recursion counts a stack once */
	int line;			     /* the one that has the most of `self` */
	int64_t line_self;
	bool has_other_lines;
};

struct layout {
	const struct profile *profile;
	const struct ranking *ranking;
	bool has_errors;
	int columns;
	FILE *out;
};

struct leaf {
	const struct frame *frame;
	struct stack_share share;
};

static int compare_leaves(const void *left, const void *right)
{
	const struct frame *a = ((const struct leaf *)left)->frame;
	const struct frame *b = ((const struct leaf *)right)->frame;

	return a->note != b->note ? ORDER(profile_function(a)->index, profile_function(b)->index) :
				    ORDER(a->line, b->line);
}

static void tally_self(struct tally *tallies, struct leaf *leaves, size_t count)
{
	int64_t line_self = 0;

	array_sort(leaves, count, sizeof(*leaves), compare_leaves);
	for (const struct leaf *leaf = leaves; leaf < leaves + count; leaf++) {
		struct tally *tally = &tallies[profile_function(leaf->frame)->index];

		tally->self += leaf->share.value;
		error_sum_add(&tally->self_error, leaf->share.error, leaf->share.samples);
		line_self += leaf->share.value;
		if (leaf + 1 < leaves + count && !compare_leaves(leaf, leaf + 1))
			continue;
		tally->has_other_lines |= line_self && tally->line_self;
		if (labs(line_self) > labs(tally->line_self)) {
			tally->line = leaf->frame->line;
			tally->line_self = line_self;
		}
		line_self = 0;
	}
}

static struct leaf tally_total(struct tally *tallies, const struct profile_stack *stack,
			       enum stack_figure figure)
{
	struct leaf leaf = { NULL, profile_share(stack, figure) };

	for (struct frame_walk walk = stack->leaf; frame_walk_next(&walk);) {
		struct tally *tally = &tallies[profile_function(walk.frame)->index];

		if (tally->counted != stack)
			tally->total += leaf.share.value;
		tally->counted = stack;
		leaf.frame = leaf.frame ? leaf.frame : walk.frame;
	}
	return leaf;
}

static int compare_by_total(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	if (a->total != b->total)
		return ORDER(b->total, a->total);
	if (a->self != b->self)
		return ORDER(b->self, a->self);
	int order = strcmp(a->function->name, b->function->name);

	return order ? order : ORDER(a->function->index, b->function->index);
}

static int compare_by_self(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return a->self != b->self ? ORDER(b->self, a->self) : compare_by_total(a, b);
}

/* In order, and without those that have 0 in the column that ranks them. */
static struct tally *rank_functions(const struct profile *profile, const struct ranking *ranking,
				    size_t *count)
{
	struct tally *tallies = cli_must(calloc(profile->function_count + 1, sizeof(*tallies)));
	struct leaf *leaves = cli_must(calloc(profile->stack_count + 1, sizeof(*leaves)));

	for (size_t i = 0; i < profile->stack_count; i++)
		leaves[i] = tally_total(tallies, &profile->stacks[i], ranking->figure);
	tally_self(tallies, leaves, profile->stack_count);
	free(leaves);
	*count = 0;
	for (size_t i = 0; i < profile->function_count; i++) {
		tallies[i].function = profile->functions[i];
		if (ranking->by_total ? tallies[i].total : tallies[i].self)
			tallies[(*count)++] = tallies[i];
	}
	array_sort(tallies, *count, sizeof(*tallies),
		   ranking->by_total ? compare_by_total : compare_by_self);
	return tallies;
}

static struct phrase spell(const struct layout *layout, int64_t value, enum stack_figure figure)
{
	bool is_count = figure == LIVE_BLOCKS || figure == ALLOCATED_BLOCKS;
	struct phrase number;

	if (!layout->ranking->exact)
		return is_count ? human_count(value) : human_bytes(value);
	snprintf(number.text, sizeof(number.text), "%ld", value);
	return number;
}

/* Growth has a sign. */
static struct phrase show(const struct layout *layout, int64_t value, enum stack_figure figure)
{
	struct phrase phrase;

	writer_print(phrase.text, sizeof(phrase.text), "%s%s",
		     layout->profile->has_base && value > 0 ? "+" : "",
		     spell(layout, value, figure).text);
	return phrase;
}

static void print_origin(const char *label, const struct origin *origin, FILE *out)
{
	if (origin->taken_ns)
		fprintf(out, "%s %s: %s\n", label, human_time(origin->taken_ns).text,
			origin->description);
	else
		fprintf(out, "%s at an unknown time: %s\n", label, origin->description);
}

void ranking_print_origins(const struct profile *profile, FILE *out)
{
	print_origin("Taken", &profile->origin, out);
	if (profile->has_base)
		print_origin("Base ", &profile->base, out);
}

static bool is_exact(const struct profile *profile)
{
	return profile->origin.is_exact && (!profile->has_base || profile->base.is_exact);
}

static void print_heap_heading(const struct layout *layout)
{
	const struct profile *profile = layout->profile;
	enum stack_figure figure = layout->ranking->figure;
	bool live = figure == LIVE_BYTES || figure == LIVE_BLOCKS, has_blocks = figure < PEAK_BYTES;
	enum stack_figure bytes = !has_blocks ? figure : live ? LIVE_BYTES : ALLOCATED_BYTES;
	enum stack_figure blocks = live ? LIVE_BLOCKS : ALLOCATED_BLOCKS;
	FILE *out = layout->out;

	fputs(figure == INHERITED_BYTES ? "Inherited" :
	      figure == PEAK_BYTES	? "At the peak" :
	      live			? "Live" :
					  "Ever allocated",
	      out);
	fprintf(out, "%s%s: %s%s", profile->options.pool ? " in the pool" : "",
		profile->has_base ? ", since the base" : "",
		show(layout, profile->totals[bytes], bytes).text,
		layout->ranking->exact ? " B" : "");
	if (has_blocks)
		fprintf(out, " in %s block%s", show(layout, profile->totals[blocks], blocks).text,
			labs(profile->totals[blocks]) == 1 ? "" : "s");
	if (!profile->origin.is_ledger)
		fprintf(out, ", estimated from one sample every %s\n",
			human_bytes(profile->origin.period_bytes).text);
	else
		fputs(is_exact(profile) ? ", exactly\n" : ", estimated\n", out);
}

static void print_mapping_heading(const struct layout *layout)
{
	const struct profile *profile = layout->profile;
	const char *unit = layout->ranking->exact ? " B" : "";

	fprintf(layout->out, "Mapped%s%s: %s%s", profile->options.pool ? " in the pool" : "",
		profile->has_base ? ", since the base" : "",
		show(layout, profile->totals[MAPPED_BYTES], MAPPED_BYTES).text, unit);
	if (profile_has(profile, RESIDENT_BYTES))
		fprintf(layout->out, ", with %s%s resident",
			show(layout, profile->totals[RESIDENT_BYTES], RESIDENT_BYTES).text, unit);
	fprintf(layout->out, "; ranked by %s bytes\n",
		layout->ranking->figure == RESIDENT_BYTES ? "resident" : "mapped");
}

/* The module is the first to go, and then the end of the name. The file and line always stay. */
static void print_function(const struct tally *row, int columns, FILE *out)
{
	const struct function *function = row->function;
	int line = function->line ? function->line : row->line;
	char source[NAME_MAX + 32] = "", name[TEXT_BYTES];
	struct writer cut = writer_fixed(name, sizeof(name));

	if (line)
		snprintf(source, sizeof(source), " %.*s:%d%s", NAME_MAX, basename(function->file),
			 line, row->has_other_lines ? "+" : "");
	int room = columns - escape_width(source), width = escape_width(function->name);

	if (room < LEAST_NAME_COLUMNS)
		room = LEAST_NAME_COLUMNS;
	escape_column(&cut, function->name, width < room ? width : room);
	fprintf(out, "%s%s", name, source);
	if (*function->symbol && *function->module &&
	    width + escape_width(function->module) + (int)strlen("  []") <= room)
		fprintf(out, "  [%s]", function->module);
	fputc('\n', out);
}

/* A share of the net growth would mean nothing, since it may be 0 while its parts are large. */
static int print_figure(const struct layout *layout, int width, int64_t value)
{
	enum stack_figure figure = layout->ranking->figure;
	int64_t whole = layout->profile->totals[figure];
	int used = fprintf(layout->out, "%*s", width, show(layout, value, figure).text);

	if (!layout->profile->has_base)
		used += fprintf(layout->out, " %5.1f%%",
				whole ? 100.0 * (double)value / (double)whole : 0);
	return used + fprintf(layout->out, "  ");
}

static void print_rows(const struct layout *layout, const struct tally *tallies, size_t count)
{
	int width = (layout->ranking->exact ? 13 : 9) + layout->profile->has_base;
	const char *share = layout->profile->has_base ? "" : "      %";
	FILE *out = layout->out;

	fprintf(out, "\n%*s%s  ", width, "SELF", share);
	if (layout->has_errors)
		fprintf(out, "%*s  ", width, "ERROR");
	fprintf(out, "%*s%s  FUNCTION\n", width, "TOTAL", share);
	for (const struct tally *row = tallies; row < tallies + count; row++) {
		int64_t error = error_sum_total(row->self_error);
		int used = print_figure(layout, width, row->self);

		if (layout->has_errors)
			used += fprintf(out, "%*s  ", width, spell(layout, error, LIVE_BYTES).text);
		used += print_figure(layout, width, row->total);
		print_function(row, layout->columns - used, out);
	}
}

/* Two samples of the same memory differ, so a small change is no evidence against a function. */
static void print_doubt(const struct tally *tallies, size_t count, FILE *out)
{
	size_t doubtful = 0;

	for (const struct tally *row = tallies; row < tallies + count; row++)
		doubtful += row->self && labs(row->self) < error_sum_total(row->self_error);
	if (doubtful)
		fprintf(out,
			"\n%zu of these changed by less than %s ERROR, so perhaps not at all.\n",
			doubtful, doubtful == 1 ? "its" : "their");
}

static const char *explain_no_rows(const struct layout *layout)
{
	if (layout->profile->has_base)
		return "No function has changed.";
	if (!layout->profile->origin.is_ledger)
		return "No sampled block is live. jemalloc samples only what is allocated while\n"
		       "profiling is on: switch it on, let the program work, and then flush.";
	if (layout->ranking->figure >= MAPPED_BYTES)
		return layout->profile->totals[MAPPED_BYTES] ?
			       "No mapping has a resident page." :
			       "The program has no mapping of its own.";
	if (layout->ranking->figure == INHERITED_BYTES)
		return "No sampled block is from before a fork.";
	if (layout->ranking->figure > LIVE_BYTES)
		return "No block was sampled.";
	return "No sampled block is live. --figure peak-bytes shows who held the peak.";
}

static void print_table(const struct profile *profile, const struct ranking *ranking, bool is_first,
			FILE *out)
{
	struct layout layout = { .profile = profile,
				 .ranking = ranking,
				 .has_errors = ranking->figure == LIVE_BYTES &&
					       profile->origin.is_ledger && !is_exact(profile),
				 .columns = INT_MAX,
				 .out = out };
	struct winsize terminal;
	size_t count;
	struct tally *tallies = rank_functions(profile, ranking, &count);
	size_t shown = ranking->limit && ranking->limit < count ? ranking->limit : count;

	if (!profile->options.names.full_names && ioctl(fileno(out), TIOCGWINSZ, &terminal) == 0 &&
	    terminal.ws_col)
		layout.columns = terminal.ws_col;
	if (ranking->figure >= MAPPED_BYTES)
		print_mapping_heading(&layout);
	else
		print_heap_heading(&layout);
	if (is_first)
		ranking_print_origins(profile, out);
	if (count)
		print_rows(&layout, tallies, shown);
	else
		fprintf(out, "\n%s\n", explain_no_rows(&layout));
	if (profile->has_base && layout.has_errors)
		print_doubt(tallies, shown, out);
	if (shown < count)
		fprintf(out, "\n%s more; --limit 0 shows all.\n",
			human_count((int64_t)(count - shown)).text);
	free(tallies);
}

void ranking_print(const struct profile *profile, const struct ranking *ranking, FILE *out)
{
	enum { MUCH_BYTES = 1 << 20 };
	const enum stack_figure others[] = { INHERITED_BYTES, profile_has(profile, RESIDENT_BYTES) ?
								      RESIDENT_BYTES :
								      MAPPED_BYTES };
	struct ranking other = *ranking;

	print_table(profile, ranking, true, out);
	for (size_t i = 0; ranking->adds_others && i < ARRAY_LENGTH(others); i++) {
		other.figure = others[i];
		if (!profile_has(profile, other.figure) ||
		    labs(profile->totals[other.figure]) < MUCH_BYTES)
			continue;
		fputc('\n', out);
		print_table(profile, &other, false, out);
	}
}
