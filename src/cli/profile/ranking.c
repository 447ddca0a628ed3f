#include "cli/profile/ranking.h"

#include <math.h>
#include <string.h>

#include "base/human.h"
#include "base/text_table.h"
#include "cli/common/array.h"
#include "cli/common/table.h"

struct tally {
	const struct function *function;
	int64_t self;
	int64_t total;
	struct error_sum self_error;
	double blocks, bytes, temporary_blocks; /* all that it has allocated itself */
	struct lifetime_sum lifetime;
	const struct profile_stack *counted; /* so that recursion counts a stack once */
	int line;			     /* the one that has the most of `self` */
	int64_t line_self;
	bool has_other_lines;
};

struct layout {
	const struct profile *profile;
	const struct ranking *ranking;
	bool has_errors;
	bool has_usage; /* the size and lifetime of the blocks are shown */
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
	array_each(leaf, leaves, count) {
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

static void tally_usage(struct tally *tally, const struct profile_stack *stack)
{
	tally->blocks += (double)profile_share(stack, ALLOCATED_BLOCKS).value;
	tally->bytes += (double)profile_share(stack, ALLOCATED_BYTES).value;
	tally->temporary_blocks += (double)profile_share(stack, TEMPORARY_BLOCKS).value;
	if (stack_table(stack->leaf.snapshot, stack->leaf.stack) != TABLE_MAPPINGS)
		lifetime_sum_add(&tally->lifetime, (const struct stack_row *)stack->leaf.stack);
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
		if (!leaf.frame)
			tally_usage(tally, stack);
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
	struct phrase number;

	if (!layout->ranking->exact)
		return figure_specs[figure].is_count ? human_count(value) : human_bytes(value);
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

static void print_heading(const struct layout *layout)
{
	const struct profile *profile = layout->profile;
	enum stack_figure figure = layout->ranking->figure;
	/* Each count of blocks comes just before its bytes. */
	enum stack_figure first = figure >= MAPPED_BYTES ? MAPPED_BYTES :
				  figure < PEAK_BYTES	 ? figure | 1 :
							   figure;
	const char *unit = layout->ranking->exact ? " B" : "";
	FILE *out = layout->out;

	fprintf(out, "%s%s%s: %s%s", figure_specs[figure].title,
		profile->options.pool ? " in the pool" : "",
		profile->has_base ? ", since the base" : "",
		show(layout, profile->totals[first], first).text,
		figure_specs[first].is_count ? " blocks" : unit);
	if (figure < PEAK_BYTES)
		fprintf(out, " in %s block%s",
			show(layout, profile->totals[first - 1], first - 1).text,
			labs(profile->totals[first - 1]) == 1 ? "" : "s");
	if (figure >= MAPPED_BYTES && profile_has(profile, RESIDENT_BYTES))
		fprintf(out, ", with %s%s resident",
			show(layout, profile->totals[RESIDENT_BYTES], RESIDENT_BYTES).text, unit);
	if (figure >= MAPPED_BYTES)
		fprintf(out, "; ranked by %s bytes\n",
			figure == MAPPED_BYTES ? "mapped" : "resident");
	else if (!profile->origin.is_ledger)
		fprintf(out, ", estimated from one sample every %s\n",
			human_bytes(profile->origin.period_bytes).text);
	else
		fprintf(out, "%s, %s\n",
			profile->origin.snapshot.tables[TABLE_OBJECTS].count ? " and objects" : "",
			is_exact(profile) ? "exactly" : "estimated");
}

static void add_figure(struct text_table *table, const struct layout *layout, int64_t value)
{
	enum stack_figure figure = layout->ranking->figure;
	double whole = (double)layout->profile->totals[figure];
	char share[32];

	snprintf(share, sizeof(share), "%.1f%%", whole ? 100 * (double)value / whole : 0);
	text_table_add(table, show(layout, value, figure).text);
	text_table_add(table, share);
}

static void add_usage(struct text_table *table, const struct tally *row)
{
	static const char *const units[] = { "ns", "us", "ms" };
	int64_t lifetime = lifetime_sum_mean_ns(row->lifetime);
	double blocks = fmax(row->blocks, 1);
	size_t unit = 0;

	text_table_format(table, "%d%%",
			  (int)lround(100 * fmin(row->temporary_blocks / blocks, 1)));
	text_table_add(table, human_bytes(llround(fmin(row->bytes / blocks, 0x1p62))).text);
	for (; lifetime >= 10000 && unit < ARRAY_LENGTH(units); unit++)
		lifetime /= 1000;
	if (lifetime < 0)
		text_table_add(table, "-");
	else if (unit < ARRAY_LENGTH(units))
		text_table_format(table, "%ld %s", lifetime, units[unit]);
	else
		text_table_add(table, human_duration(lifetime_sum_mean_ns(row->lifetime)).text);
}

static void add_row(struct text_table *table, const struct layout *layout, const struct tally *row)
{
	const struct function *function = row->function;
	int line = function->line ? function->line : row->line;
	struct writer name = writer_growing(table->arena);

	add_figure(table, layout, row->self);
	text_table_add(
		table,
		spell(layout, error_sum_total(row->self_error), layout->ranking->figure).text);
	add_figure(table, layout, row->total);
	add_usage(table, row);
	writer_text(&name, function->name);
	if (line)
		writer_format(&name, " %s:%d%s", basename(function->file), line,
			      row->has_other_lines ? "+" : "");
	text_table_add(table, name.text);
	if (*function->symbol && *function->module)
		text_table_format(table, "[%s]", function->module);
	else
		text_table_add(table, "");
}

static void print_rows(const struct layout *layout, const struct tally *tallies, size_t count)
{
	enum { FIGURE_WIDTH = 9, SHARE_WIDTH = 6 };
	/* A share of the net growth would mean nothing, since it may be 0 while its parts are
	 * large. */
	bool has_base = layout->profile->has_base;
	struct text_column columns[] = {
		{ .title = "SELF", .least_width = FIGURE_WIDTH },
		{ .title = "%", .least_width = SHARE_WIDTH, .is_hidden = has_base, .drop_rank = 1 },
		{ .title = "ERROR", .least_width = FIGURE_WIDTH, .is_hidden = !layout->has_errors },
		{ .title = "TOTAL",
		  .least_width = FIGURE_WIDTH,
		  .drop_rank = layout->has_usage && !layout->ranking->by_total },
		{ .title = "%", .least_width = SHARE_WIDTH, .is_hidden = has_base, .drop_rank = 2 },
		{ .title = "TEMP", .least_width = SHARE_WIDTH, .is_hidden = !layout->has_usage },
		{ .title = "SIZE", .least_width = FIGURE_WIDTH, .is_hidden = !layout->has_usage },
		{ .title = "LIFETIME",
		  .least_width = FIGURE_WIDTH,
		  .is_hidden = !layout->has_usage },
		{ .title = "FUNCTION", .fit = FIT_CODE },
		{ .title = "", .fit = FIT_WHOLE, .drop_rank = 3 },
	};
	struct arena arena = { 0 };
	struct text_table table = { .arena = &arena,
				    .columns = columns,
				    .column_count = ARRAY_LENGTH(columns) };
	struct writer text = writer_growing(&arena);

	if (!layout->profile->options.names.full_names)
		table.line_width = table_terminal_width(layout->out);
	for (size_t i = 0; i < count; i++)
		add_row(&table, layout, &tallies[i]);
	text_table_write(&text, &table);
	fprintf(layout->out, "\n%s", (char *)cli_must(arena.failed ? NULL : text.text));
	arena_release(&arena);
}

static void print_sizes(const struct layout *layout)
{
	const struct snapshot *snapshot = &layout->profile->origin.snapshot;

	if (snapshot->tables[TABLE_SIZES].count)
		fprintf(layout->out, "\n%23s %13s %13s\n", "BYTES (from a sample)", "ALLOCATED",
			"LIVE");
	table_each(const struct size_row, row, snapshot, TABLE_SIZES)
		fprintf(layout->out, "%9ld to %10ld %13s %13s\n", row->low_bytes, row->high_bytes,
			spell(layout, row->count_alloc, LIVE_BLOCKS).text,
			spell(layout, row->current_count, LIVE_BLOCKS).text);
}

/* Two samples of the same memory differ, so a small change is no evidence against a function. */
static void print_doubt(const struct tally *tallies, size_t count, FILE *out)
{
	size_t doubtful = 0;

	array_each(row, tallies, count)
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
	if (layout->ranking->figure == TEMPORARY_BLOCKS)
		return "No sampled block was freed before its thread's next allocation.";
	if (layout->ranking->figure > LIVE_BYTES)
		return "No block was sampled.";
	return "No sampled block is live. --figure peak-bytes shows who held the peak.";
}

static void print_table(const struct profile *profile, const struct ranking *ranking, bool is_first,
			FILE *out)
{
	bool is_busy = profile_has(profile, TEMPORARY_BLOCKS) &&
		       (ranking->figure == ALLOCATED_BLOCKS || ranking->figure == TEMPORARY_BLOCKS);
	struct layout layout = { .profile = profile,
				 .ranking = ranking,
				 .has_errors = (ranking->figure == LIVE_BYTES || is_busy) &&
					       profile->origin.is_ledger && !is_exact(profile),
				 .has_usage = is_busy && !profile->has_base,
				 .out = out };
	size_t count;
	struct tally *tallies = rank_functions(profile, ranking, &count);
	size_t shown = ranking->limit && ranking->limit < count ? ranking->limit : count;

	print_heading(&layout);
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
	if (layout.has_usage && !profile->options.pool)
		print_sizes(&layout);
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
