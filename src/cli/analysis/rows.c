#include "cli/explain/holders.h"

#include <string.h>

#include "report/user_frame.h"

int64_t series_lowest_since(struct series series, int64_t time_ns)
{
	int64_t lowest = series.epochs[series.count - 1].low_bytes;

	for (size_t i = 0; i < series.count; i++)
		if (series.epochs[i].end_ns > time_ns && series.epochs[i].low_bytes < lowest)
			lowest = series.epochs[i].low_bytes;
	return lowest;
}

int64_t series_highest_between(struct series series, int64_t from_ns, int64_t to_ns)
{
	int64_t highest = 0;

	for (size_t i = 0; i < series.count; i++)
		if (series.epochs[i].end_ns > from_ns && series.epochs[i].start_ns < to_ns &&
		    series.epochs[i].high_bytes > highest)
			highest = series.epochs[i].high_bytes;
	return highest;
}

static const struct summary_row *find_row(const struct snapshot *snapshot, struct series series)
{
	bool is_pool = series.epochs->scope == SERIES_POOL;
	const struct table *table = &snapshot->tables[is_pool ? TABLE_POOL : TABLE_GLOBAL_BY_EVENT];
	const struct summary_row *rows = table->rows;

	for (size_t i = 0; series.epochs->name && i < table->count; i++)
		if (!strcmp(is_pool ? rows[i].pool : rows[i].event_name, series.epochs->name))
			return &rows[i];
	return NULL;
}

static const struct mapping_row *find_mapping(const struct snapshot *snapshot, int64_t stack_id)
{
	const struct mapping_row *rows = snapshot->tables[TABLE_MAPPINGS].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_MAPPINGS].count; i++)
		if (rows[i].stack.id == stack_id)
			return &rows[i];
	return NULL;
}

struct holder holder_of_series(const struct snapshot *snapshot, struct series series)
{
	struct holder holder = { .scope = series.epochs->scope,
				 .name = series.epochs->name,
				 .bytes = series.epochs[series.count - 1].low_bytes,
				 .trend = trend_in(snapshot, series) };

	if (series.epochs->scope == SERIES_STACK) {
		holder.stack = series_stack(snapshot, series.epochs->stack_id);
		holder.bytes = holder.stack ? holder.stack->current_bytes : holder.bytes;
	} else if (series.epochs->scope == SERIES_MAPPING) {
		holder.mapping = find_mapping(snapshot, series.epochs->stack_id);
		holder.bytes = holder.mapping ? holder.mapping->mapped_bytes : holder.bytes;
	} else {
		const struct summary_row *row = find_row(snapshot, series);

		holder.bytes = row ? row->current_bytes : holder.bytes;
	}
	return holder;
}

struct holder holder_of_stack(const struct snapshot *snapshot, const struct stack_row *stack)
{
	for (struct series series = { 0 }; series_next(snapshot, &series);)
		if (series.epochs->stack_id == stack->stack.id &&
		    series.epochs->scope == SERIES_STACK)
			return holder_of_series(snapshot, series);
	return (struct holder){ .scope = SERIES_STACK,
				.stack = stack,
				.bytes = stack->current_bytes };
}

struct holder holder_of_mapping(const struct snapshot *snapshot, const struct mapping_row *mapping)
{
	for (struct series series = { 0 }; series_next(snapshot, &series);)
		if (series.epochs->stack_id == mapping->stack.id &&
		    series.epochs->scope == SERIES_MAPPING)
			return holder_of_series(snapshot, series);
	return (struct holder){ .scope = SERIES_MAPPING,
				.mapping = mapping,
				.bytes = mapping->mapped_bytes };
}

static bool is_listed(const struct explanation *explanation, const struct holder *holder)
{
	for (size_t i = 0; i < explanation->finding_count; i++) {
		const struct finding *finding = &explanation->findings[i];

		for (size_t j = 0; j < finding->holder_count; j++) {
			const struct holder *other = &finding->holders[j];

			if (holder->stack ? holder->stack == other->stack :
					    other->name && !strcmp(holder->name, other->name))
				return true;
		}
	}
	return false;
}

void holders_offer_largest(const struct explanation *explanation, struct finding *finding,
			   int64_t least_bytes)
{
	const struct snapshot *snapshot = explanation->snapshot;
	const struct stack_row *stacks = snapshot->tables[TABLE_STACKS].rows;
	const struct summary_row *pools = snapshot->tables[TABLE_POOL].rows;
	size_t stack_count = snapshot->tables[TABLE_STACKS].count;

	for (size_t i = 0; i < (stack_count ? stack_count : snapshot->tables[TABLE_POOL].count);
	     i++) {
		int64_t bytes = stack_count ? stacks[i].current_bytes : pools[i].current_bytes;

		if (bytes <= 0 || bytes < least_bytes ||
		    (stack_count && stacks[i].current_bytes_error >= bytes))
			continue;
		struct holder holder = stack_count ? holder_of_stack(snapshot, &stacks[i]) :
						     (struct holder){ .scope = SERIES_POOL,
								      .name = pools[i].pool,
								      .bytes = bytes };

		holder.rank = (double)bytes;
		if (!is_listed(explanation, &holder))
			finding_offer(finding, holder);
	}
}

void holders_limit_estimates(struct explanation *explanation)
{
	const struct summary_row *total = snapshot_global(explanation->snapshot);
	const int64_t exact_bytes[] = { [HELD_AT_END] = total->current_bytes,
					[HELD_AT_PEAK] = total->high_bytes,
					[HELD_SINCE_FORK] = total->inherited_bytes };

	for (size_t i = 0; i < explanation->finding_count; i++)
		for (size_t j = 0; j < explanation->findings[i].holder_count; j++) {
			struct holder *holder = &explanation->findings[i].holders[j];
			int64_t most = exact_bytes[holder->measure];

			if (holder->stack && most >= 0 && holder->bytes > most)
				holder->bytes = most;
		}
}

void holders_name(struct explanation *explanation, struct name_request request)
{
	int64_t ids[MOST_FINDINGS * MOST_HOLDERS];
	size_t count = 0;

	for (size_t i = 0; i < explanation->finding_count; i++)
		for (size_t j = 0; j < explanation->findings[i].holder_count; j++) {
			const struct call_stack *stack =
				holder_call_stack(&explanation->findings[i].holders[j]);

			if (stack)
				ids[count++] = stack->id;
		}
	request.stack_ids = ids;
	request.stack_id_count = count;
	request.frames = true;
	if (count)
		stacks_name(explanation->snapshot, &request);
}

struct frames holder_frames(const struct snapshot *snapshot, const struct holder *holder)
{
	const struct stack_frame_row *rows = snapshot->tables[TABLE_STACK_FRAMES].rows;
	const struct call_stack *stack = holder_call_stack(holder);
	struct frames all = { 0 };

	for (size_t i = 0; stack && i < snapshot->tables[TABLE_STACK_FRAMES].count; i++)
		if (rows[i].stack_id == stack->id && !all.count++)
			all.rows = &rows[i];
	for (size_t i = 0; i < all.count; i++)
		if (user_frame(all.rows[i].function, all.rows[i].module, all.rows[i].file))
			return (struct frames){ &all.rows[i], all.count - i };
	return all;
}
