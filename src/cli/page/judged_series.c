#include "cli/page/judged_series.h"

#include <string.h>
#include <sys/param.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/page/descendants.h"
#include "cli/tree/shares.h"
#include "cli/trend/history.h"
#include "report/tables.h"

/* The epochs of a sum are equal, except that they narrow towards the end. */
enum { EVEN_EPOCHS = 128, NARROWING = 8, NARROWEST_NS = 100000000, MOST_EPOCHS = 320 };

/* One series of one member, under the key that it has in the tree. */
struct summand {
	const struct tree_member *member;
	struct series series;
	enum series_scope scope; /* SERIES_SCOPES for the heap of one process */
	const char *name;
	int64_t stack_id;
};

struct summing {
	struct tree *tree;
	struct summand *summands;
	size_t count;
	int64_t times_ns[MOST_EPOCHS + 1];
	size_t epoch_count;
};

static void append(struct judged_list *all, struct judged_series one)
{
	all->list = array_grow(all->list, all->count, sizeof(one));
	all->list[all->count++] = one;
}

/* It is empty for a process without mappings. */
static struct series mapped_series(struct snapshot *snapshot)
{
	return snapshot->tables[TABLE_MAPPINGS].count &&
			       !series_find(snapshot, SERIES_MAPPED).count ?
		       series_mapped(snapshot) :
		       (struct series){ 0 };
}

struct judged_list judged_series_of_process(struct snapshot *snapshot)
{
	struct series mapped = mapped_series(snapshot);
	struct judged_list all = { 0 };

	for (struct series series = { 0 }; series_next(snapshot, &series);)
		append(&all, (struct judged_series){ .series = series,
						     .trend = trend_in(snapshot, series) });
	if (mapped.count)
		append(&all, (struct judged_series){ .series = mapped,
						     .trend = trend_in(snapshot, mapped) });
	return all;
}

static int compare_texts(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static bool is_same_stack(const struct call_stack *a, const struct call_stack *b)
{
	if (a->depth != b->depth)
		return false;
	for (size_t i = 0; i < a->depth; i++)
		if (a->frames[i]->offset != b->frames[i]->offset)
			return false;
	return !compare_texts(a->pool, b->pool) && !compare_texts(a->event_name, b->event_name);
}

/* 0, for "(other)", if the merged snapshot does not have the stack. */
static int64_t id_in_tree(const struct tree *tree, const struct snapshot *snapshot,
			  const struct history_row *epoch)
{
	enum table_id table = epoch->scope != SERIES_MAPPING ? TABLE_STACKS : TABLE_MAPPINGS;
	const struct call_stack *own = NULL;

	if (epoch->stack_id == FIGURE_NULL)
		return FIGURE_NULL;
	for (size_t i = 0; !own && i < snapshot->tables[table].count; i++) {
		const struct call_stack *stack = table_row(snapshot, table, i);

		own = stack->id == epoch->stack_id ? stack : NULL;
	}
	for (size_t i = 0; own && i < tree->merged.tables[table].count; i++) {
		const struct call_stack *stack = table_row(&tree->merged, table, i);

		if (is_same_stack(stack, own))
			return stack->id;
	}
	return 0;
}

static const char *name_of(struct tree *tree, const struct tree_member *member)
{
	struct writer name = writer_growing(&tree->merged.arena);

	writer_format(&name, "%s [%ld]", member->row->command, member->row->pid);
	return name.text;
}

static void add_summand(struct summing *summing, struct summand summand)
{
	summing->summands = array_grow(summing->summands, summing->count, sizeof(summand));
	summing->summands[summing->count++] = summand;
}

static void collect(struct summing *summing, const struct tree_member *member)
{
	struct series mapped = mapped_series(member->snapshot);

	if (mapped.count)
		add_summand(summing,
			    (struct summand){ member, mapped, SERIES_MAPPED, NULL, FIGURE_NULL });
	for (struct series series = { 0 }; series_next(member->snapshot, &series);) {
		const struct history_row *first = series.epochs;
		int64_t id = id_in_tree(summing->tree, member->snapshot, first);

		add_summand(summing,
			    (struct summand){ member, series, first->scope,
					      id == FIGURE_NULL ? first->name : NULL, id });
		if (first->scope == SERIES_GLOBAL)
			add_summand(summing,
				    (struct summand){ member, series, SERIES_SCOPES,
						      name_of(summing->tree, member), id });
	}
}

static int compare_keys(const void *left, const void *right)
{
	const struct summand *a = left, *b = right;
	int order = ORDER(a->scope, b->scope);

	order = order ? order : compare_texts(a->name, b->name);
	return order ? order : ORDER(a->stack_id, b->stack_id);
}

/* Within one key the oldest comes first, so that its mappings are in the sum before their heirs. */
static int compare_summands(const void *left, const void *right)
{
	const struct summand *a = left, *b = right;
	int order = compare_keys(a, b);

	return order ? order : ORDER(a->series.epochs->start_ns, b->series.epochs->start_ns);
}

static int64_t end_of(struct series series)
{
	return series.epochs[series.count - 1].end_ns;
}

static void lay_out_epochs(struct summing *summing)
{
	int64_t start_ns = INT64_MAX, end_ns = 0;

	for (size_t i = 0; i < summing->count; i++) {
		start_ns = MIN(start_ns, MAX(summing->summands[i].series.epochs->start_ns, 0));
		end_ns = MAX(end_ns, end_of(summing->summands[i].series));
	}
	summing->times_ns[0] = start_ns;
	for (int64_t at_ns = start_ns; at_ns < end_ns && summing->epoch_count < MOST_EPOCHS;) {
		int64_t left_ns = end_ns - at_ns;
		int64_t width_ns = MIN((end_ns - start_ns) / EVEN_EPOCHS, left_ns / NARROWING);

		at_ns += MIN(MAX(width_ns, NARROWEST_NS), left_ns);
		summing->times_ns[++summing->epoch_count] = at_ns;
	}
}

/*
 * A ledger does not say which mappings were inherited. What a forked process starts with is taken
 * to be so, as far as its parent, or without that an older process, had it at the time.
 */
static int64_t inherited_level(const struct summand *one, const struct summand *first,
			       const struct summand *end)
{
	const struct tree_member *parent = one->member->forked_from;
	const struct history_row *start = one->series.epochs;
	int64_t most = 0;

	if ((one->scope != SERIES_MAPPING && one->scope != SERIES_MAPPED) ||
	    compare_texts(table_variable(one->member->snapshot, "forked"), "ON"))
		return 0;
	for (const struct summand *other = first; other < end; other++)
		if (parent ? other->member == parent :
			     other->series.epochs->start_ns < start->start_ns)
			most = MAX(most, series_highest_between(other->series, 0, start->end_ns));
	return MAX(MIN(most, start->high_bytes), 0);
}

/* A member in the total keeps its last level to the end. Any other then holds nothing. */
static void add_levels(const struct summing *summing, const struct summand *summand,
		       int64_t inherited_bytes, struct history_row *sums)
{
	const struct history_row *at = summand->series.epochs;
	const struct history_row *last = at + summand->series.count - 1;
	int64_t start_ns = at->start_ns;
	int64_t end_ns = summand->member->row->in_total ? INT64_MAX : last->end_ns;

	for (struct history_row *sum = sums; sum < sums + summing->epoch_count; sum++) {
		if (sum->end_ns <= start_ns || sum->start_ns >= end_ns)
			continue;
		while (at < last && at->end_ns <= sum->start_ns)
			at++;
		int64_t low = sum->start_ns < start_ns || sum->end_ns > end_ns ? 0 : at->low_bytes;
		int64_t high = 0;

		for (const struct history_row *one = at; one <= last && one->start_ns < sum->end_ns;
		     one++) {
			low = MIN(low, one->low_bytes);
			high = MAX(high, one->high_bytes);
		}
		low = MAX(low, 0);
		figure_add(&sum->low_bytes, MAX(low - inherited_bytes, 0));
		figure_add(&sum->high_bytes, MAX(high - inherited_bytes, 0));
		/* The inherited part stays when the process that it came from has ended. */
		sum->low_bytes = MAX(sum->low_bytes, low);
		sum->high_bytes = MAX(sum->high_bytes, high);
	}
}

static void add_trend(struct trend *sum, struct trend trend)
{
	if (trend.kind > sum->kind) {
		*sum = trend;
	} else if (trend.kind == TREND_GROWING) {
		figure_add(&sum->bytes_per_second, trend.bytes_per_second);
		figure_add(&sum->grown_bytes, trend.grown_bytes);
		sum->since_ns = MIN(sum->since_ns, trend.since_ns);
	} else if (trend.kind == sum->kind) {
		sum->since_ns = MAX(sum->since_ns, trend.since_ns);
	}
}

static struct judged_series sum_up(struct summing *summing, const struct summand *first,
				   const struct summand *end)
{
	size_t count = summing->epoch_count;
	struct history_row *sums =
		cli_must(arena_array(&summing->tree->merged.arena, count, sizeof(*sums)));
	struct judged_series sum = { .series = { sums, count } };
	int64_t fastest = 0;

	for (size_t i = 0; i < count; i++)
		sums[i] = (struct history_row){ .scope = first->scope,
						.name = first->name,
						.stack_id = first->stack_id,
						.start_ns = summing->times_ns[i],
						.end_ns = summing->times_ns[i + 1] };
	for (const struct summand *one = first; one < end; one++) {
		add_levels(summing, one, inherited_level(one, first, end), sums);
		if (!one->member->row->in_total &&
		    end_of(one->series) < summing->times_ns[count] - NEAR_THE_END_NS)
			continue;
		struct trend trend = trend_in(one->member->snapshot, one->series);

		add_trend(&sum.trend, trend);
		sum.growing_processes += trend.kind == TREND_GROWING;
		if (trend.bytes_per_second > fastest) {
			fastest = trend.bytes_per_second;
			sum.fastest_process = name_of(summing->tree, one->member);
		}
	}
	return sum;
}

struct judged_list judged_series_of_tree(struct tree *tree)
{
	struct summing summing = { .tree = tree };
	struct judged_list all = { 0 };

	for (size_t i = 0; i < tree->count; i++)
		if (tree->members[i].snapshot)
			collect(&summing, &tree->members[i]);
	array_sort(summing.summands, summing.count, sizeof(struct summand), compare_summands);
	lay_out_epochs(&summing);
	for (size_t first = 0, end = 0; summing.epoch_count && first < summing.count; first = end) {
		while (end < summing.count &&
		       !compare_keys(&summing.summands[first], &summing.summands[end]))
			end++;
		append(&all, sum_up(&summing, &summing.summands[first], &summing.summands[end]));
	}
	free(summing.summands);
	return all;
}
