#include "report/line_ranking.h"

#include "base/sort.h"
#include "base/texts.h"

#define NORMAL_95 1.96
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int64_t to_figure(double value)
{
	return value < 0x1p62 ? (int64_t)(value + 0.5) : INT64_C(1) << 62;
}

static int64_t figure_of_row(const struct stack_row *row, enum stack_figure figure)
{
	const int64_t figures[STACK_FIGURES] = {
		[LIVE_BLOCKS] = row->current_count,	   [LIVE_BYTES] = row->current_bytes,
		[ALLOCATED_BLOCKS] = row->count_alloc,	   [ALLOCATED_BYTES] = row->bytes_alloc,
		[PEAK_BYTES] = row->bytes_at_peak,	   [INHERITED_BYTES] = row->inherited_bytes,
		[TEMPORARY_BLOCKS] = row->count_temporary,
	};

	return figures[figure];
}

/*
 * The ledger keeps no error for bytes at another moment. But the error of the live bytes tells what
 * one sample of the stack weighs, and so how many samples the other figure rests on.
 */
static void estimate_error(struct stack_share *share)
{
	double of_one = (double)share->error / __builtin_sqrt((double)share->samples + 1);
	double samples =
		of_one >= 1 && share->value > 0 ? (double)share->value * NORMAL_95 / of_one : 0;

	share->samples = to_figure(samples);
	share->error = to_figure(of_one * __builtin_sqrt(samples + 1));
}

/* The temporary blocks are those of a part of the samples, and have that part of the variance. */
static void set_count_error(struct stack_share *share, const struct stack_row *row)
{
	double error = (double)row->count_alloc_error, all = (double)row->count_alloc;
	double samples = NORMAL_95 * NORMAL_95 * all * all / (error * error);
	double part = (double)share->value / all;

	share->samples = to_figure(part * samples);
	share->error = to_figure(error * __builtin_sqrt((part * samples + 1) / (samples + 1)));
}

struct stack_share stack_share_of(const struct snapshot *snapshot, const struct call_stack *stack,
				  enum stack_figure figure)
{
	const struct mapping_row *mapping = (const void *)stack;
	const struct stack_row *row = (const void *)stack;
	struct stack_share share = { .stack = stack };

	if (stack_table(snapshot, stack) != TABLE_MAPPINGS) {
		share.value = figure_of_row(row, figure);
		share.samples = row->samples < 0 ? -1 : row->samples;
		if (row->current_bytes_error > 0 &&
		    (figure == LIVE_BYTES || figure == PEAK_BYTES || figure == INHERITED_BYTES))
			share.error = row->current_bytes_error;
		if (figure != LIVE_BYTES && share.samples >= 0)
			estimate_error(&share);
		if ((figure == ALLOCATED_BLOCKS || figure == TEMPORARY_BLOCKS) && share.value > 0 &&
		    row->count_alloc > 0 && row->count_alloc_error > 0)
			set_count_error(&share, row);
	} else if (figure >= MAPPED_BYTES) {
		share.value =
			figure == MAPPED_BYTES ? mapping->mapped_bytes : mapping->resident_bytes;
	}
	if (share.value == FIGURE_NULL)
		share.value = 0;
	return share;
}

struct stack_share stack_holding(const struct snapshot *snapshot, const struct call_stack *stack)
{
	return stack_share_of(snapshot, stack,
			      stack_table(snapshot, stack) == TABLE_MAPPINGS ? MAPPED_BYTES :
									       LIVE_BYTES);
}

/*
 * The variances of independent samples add up. But each stack's error also allows for one sample
 * more than it has, and a sum needs that allowance only once.
 */
void error_sum_add(struct error_sum *sum, int64_t error, int64_t samples)
{
	double square = (double)error * (double)error,
	       allowance = samples < 0 ? 0 : square / ((double)samples + 1);

	sum->squares += square - allowance;
	if (allowance > sum->allowance)
		sum->allowance = allowance;
}

void lifetime_sum_add(struct lifetime_sum *sum, const struct stack_row *row)
{
	double freed = (double)row->count_alloc - (double)row->current_count;

	if (row->mean_lifetime_ns < 0)
		return;
	sum->blocks += freed > 1 ? freed : 1;
	sum->total_ns += (freed > 1 ? freed : 1) * (double)row->mean_lifetime_ns;
}

int64_t lifetime_sum_mean_ns(struct lifetime_sum sum)
{
	return sum.blocks > 0 ? to_figure(sum.total_ns / sum.blocks) : FIGURE_NULL;
}

int64_t error_sum_total(struct error_sum sum)
{
	return to_figure(__builtin_sqrt(sum.squares + sum.allowance));
}

static const char *module_of(const struct call_stack *stack)
{
	return stack->charged && stack->charged->module ? stack->charged->module->module : NULL;
}

static int compare_charged(const struct call_stack *a, const struct call_stack *b)
{
	int order = ORDER(a->line, b->line);

	if (!order)
		order = compare_texts(a->function, b->function);
	if (!order)
		order = compare_texts(a->file, b->file);
	return order || a->file ? order : compare_texts(module_of(a), module_of(b));
}

int line_compare(const struct snapshot *snapshot, const struct call_stack *a,
		 const struct call_stack *b)
{
	stack_charge(snapshot, a);
	stack_charge(snapshot, b);
	return compare_charged(a, b);
}

static bool is_before_by_line(const void *left, const void *right)
{
	const struct stack_share *a = left, *b = right;
	int order = compare_charged(a->stack, b->stack);

	if (order)
		return order < 0;
	return a->value != b->value ? a->value > b->value : a < b;
}

static bool is_larger_line(const void *left, const void *right)
{
	const struct ranked_line *a = left, *b = right;

	return a->value != b->value ? a->value > b->value : a->shares[0] < b->shares[0];
}

/* Adds up the first share and those of the same line that follow it. */
static struct ranked_line add_up(const struct stack_share **shares, size_t count)
{
	struct ranked_line line = { shares[0]->stack, .pool = shares[0]->stack->pool,
				    .shares = shares };
	struct error_sum error = { 0 };

	for (; line.share_count < count; line.share_count++) {
		const struct stack_share *share = shares[line.share_count];

		if (compare_charged(line.stack, share->stack))
			break;
		line.value += share->value;
		error_sum_add(&error, share->error, share->samples);
		if (compare_texts(line.pool, share->stack->pool))
			line.pool = NULL;
	}
	line.error = error_sum_total(error);
	return line;
}

struct line_ranking line_ranking_of(const struct snapshot *snapshot,
				    const struct stack_share *shares, size_t count,
				    struct arena *arena)
{
	const struct stack_share **sorted = arena_array(arena, count, sizeof(void *));
	struct ranked_line *lines = arena_array(arena, count, sizeof(*lines));
	const void **order = arena_array(arena, count, sizeof(void *));
	struct line_ranking ranking = { 0 };
	size_t used = 0, line_count = 0;

	if (!sorted || !lines || !order)
		return ranking;
	for (size_t i = 0; i < count; i++) {
		if (shares[i].value) {
			stack_charge(snapshot, shares[i].stack);
			sorted[used++] = &shares[i];
		}
	}
	sort_pointers((const void **)sorted, used, is_before_by_line);
	for (size_t at = 0; at < used;) {
		lines[line_count] = add_up(sorted + at, used - at);
		order[line_count] = &lines[line_count];
		at += lines[line_count].share_count;
		line_count += lines[line_count].value != 0;
	}
	sort_pointers(order, line_count, is_larger_line);
	ranking.lines = arena_array(arena, line_count, sizeof(*lines));
	for (; ranking.lines && ranking.count < line_count; ranking.count++) {
		ranking.lines[ranking.count] = *(const struct ranked_line *)order[ranking.count];
		ranking.total += ranking.lines[ranking.count].value;
	}
	return ranking;
}

struct line_ranking line_ranking_by(const struct snapshot *snapshot, enum stack_figure figure,
				    struct arena *arena)
{
	size_t all = stack_count(snapshot), count = 0;
	struct stack_share *shares = arena_array(arena, all, sizeof(*shares));

	for (size_t i = 0; shares && i < all; i++) {
		shares[count] = stack_share_of(snapshot, stack_at(snapshot, i), figure);
		count += shares[count].value != 0;
	}
	return line_ranking_of(snapshot, shares, count, arena);
}

struct line_ranking line_ranking_of_mappings(const struct snapshot *snapshot, struct arena *arena)
{
	const struct mapping_row *rows = snapshot->tables[TABLE_MAPPINGS].rows;
	size_t count = snapshot->tables[TABLE_MAPPINGS].count;
	struct stack_share *shares = arena_array(arena, count, sizeof(*shares));

	/* A mapping of which nothing is resident counts as one byte, so that it is still listed. */
	for (size_t i = 0; shares && i < count; i++) {
		shares[i] = stack_share_of(snapshot, &rows[i].stack, MAPPED_BYTES);
		if (shares[i].value && rows[i].resident_bytes != FIGURE_NULL)
			shares[i].value = rows[i].resident_bytes ? rows[i].resident_bytes : 1;
	}
	return line_ranking_of(snapshot, shares, shares ? count : 0, arena);
}

int64_t line_ranking_limit(const struct snapshot *snapshot, enum stack_figure figure)
{
	const struct summary_row *total = snapshot_global(snapshot);
	int64_t limit = figure == LIVE_BYTES	  ? total->current_bytes :
			figure == PEAK_BYTES	  ? total->high_bytes :
			figure == INHERITED_BYTES ? total->inherited_bytes :
						    FIGURE_NULL;

	/* Python's objects are in no total. */
	return limit < 0 || snapshot->tables[TABLE_OBJECTS].count ? INT64_MAX : limit;
}

struct stack_share line_sum(const struct snapshot *snapshot, const struct ranked_line *line,
			    enum stack_figure figure)
{
	struct stack_share sum = { .stack = line->stack };
	struct error_sum error = { 0 };

	for (size_t i = 0; i < line->share_count; i++) {
		struct stack_share share = stack_share_of(snapshot, line->shares[i]->stack, figure);

		sum.value += share.value;
		sum.samples += share.samples;
		error_sum_add(&error, share.error, share.samples);
	}
	sum.error = error_sum_total(error);
	return sum;
}
