#include "cli/symbols/stack_names.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/common/stack_list.h"
#include "cli/symbols/namer.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

struct naming {
	struct snapshot *snapshot;
	const struct name_request *request;
	struct namer *namer;
	struct stack_list list;
	bool *chosen; /* for each stack of the list */
};

static void choose(struct naming *naming, int64_t id)
{
	struct call_stack **place = stack_list_find(naming->list, id);

	if (place)
		naming->chosen[place - naming->list.stacks] = true;
}

struct sized_stack {
	int64_t bytes, id;
};

static int larger_first(const void *left, const void *right)
{
	const struct sized_stack *a = left, *b = right;

	return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes) : ORDER(a->id, b->id);
}

/* The rows of the table are ranked by the integer at that offset. */
static void choose_largest(struct naming *naming, enum table_id table, size_t offset, size_t count)
{
	size_t row_count = naming->snapshot->tables[table].count;
	struct sized_stack *order = cli_must(calloc(row_count + 1, sizeof(*order)));

	for (size_t i = 0; i < row_count; i++) {
		struct call_stack *row = table_row(naming->snapshot, table, i);

		order[i].id = row->id;
		order[i].bytes = *column_integer(&(struct column){ .offset = offset }, row);
	}
	qsort(order, row_count, sizeof(*order), larger_first);
	for (size_t i = 0; i < count && i < row_count; i++)
		choose(naming, order[i].id);
	free(order);
}

static bool is_stack_series(enum series_scope scope)
{
	return scope == SERIES_STACK || scope == SERIES_MAPPING;
}

static void choose_stacks(struct naming *naming)
{
	const struct name_request *request = naming->request;
	const struct table *history = &naming->snapshot->tables[TABLE_HISTORY];
	const struct history_row *epochs = history->rows;

	if (!request->stack_ids && !request->largest && !request->largest_mappings)
		memset(naming->chosen, true, naming->list.count);
	if (request->largest)
		choose_largest(naming, TABLE_STACKS, offsetof(struct stack_row, current_bytes),
			       request->largest);
	choose_largest(naming, TABLE_MAPPINGS, offsetof(struct mapping_row, mapped_bytes),
		       request->largest_mappings);
	choose_largest(naming, TABLE_MAPPINGS, offsetof(struct mapping_row, resident_bytes),
		       request->largest_mappings);
	for (size_t i = 0; request->stack_ids && i < request->stack_id_count; i++)
		choose(naming, request->stack_ids[i]);
	for (size_t i = 0; request->series && i < history->count; i++)
		if (is_stack_series(epochs[i].scope))
			choose(naming, epochs[i].stack_id);
}

static const char *function_of(const struct naming *naming, const struct source_frame *frame)
{
	return naming->request->full_names ? frame->full_function : frame->function;
}

static const char *spell_address(struct snapshot *snapshot, struct code_address address)
{
	const struct module_row *module = module_of_address(snapshot, address);
	char text[300];

	snprintf(text, sizeof(text), "%s%s0x%lx", module ? basename(module->module) : "",
		 module ? "+" : "", address.offset);
	return source_text_keep(&snapshot->arena, text);
}

/* It stops at the user's frame, so that the modules further out need not be opened. */
static const struct source_frame *find_user_frame(const struct naming *naming,
						  const struct call_stack *stack, size_t *depth)
{
	for (*depth = 0; *depth < stack->depth; ++*depth) {
		struct code_address address = stack->addresses[*depth];
		const struct module_row *module = module_of_address(naming->snapshot, address);
		const char *path = module ? module->module : NULL;

		if (!user_frame(NULL, path, NULL))
			continue;
		struct source_frames frames = namer_find(naming->namer, address);

		for (size_t i = 0; i < frames.count; i++)
			if (user_frame(frames.list[i].symbol, path, frames.list[i].file))
				return &frames.list[i];
	}
	*depth = 0;
	return namer_find(naming->namer, stack->addresses[0]).list;
}

static void name_stack(const struct naming *naming, struct call_stack *stack)
{
	size_t depth;

	if (!stack->depth) {
		if (!stack->function)
			stack->function = stack->id ? "(unknown)" : "(other)";
		return;
	}
	const struct source_frame *frame = find_user_frame(naming, stack, &depth);

	/* A dump may have a name for the stack and none for its frames. */
	if (!frame->function && stack->function)
		return;
	stack->function = frame->function ?
				  function_of(naming, frame) :
				  spell_address(naming->snapshot, stack->addresses[depth]);
	stack->file = frame->file;
	stack->line = frame->line ? frame->line : FIGURE_NULL;
}

/* Returns how many rows the stack has. With no `rows`, it only counts them. */
static size_t write_frames(const struct naming *naming, const struct call_stack *stack,
			   struct stack_frame_row *rows)
{
	size_t count = 0;

	for (size_t depth = 0; depth < stack->depth; depth++) {
		struct code_address address = stack->addresses[depth];
		const struct module_row *module = module_of_address(naming->snapshot, address);
		bool is_skipped = naming->request->skip_runtime && module &&
				  !user_frame(NULL, module->module, NULL);
		struct source_frames frames =
			is_skipped ? source_frames_unknown : namer_find(naming->namer, address);

		for (size_t i = 0; rows && i < frames.count; i++)
			rows[count + i] = (struct stack_frame_row){
				.stack_id = stack->id,
				.depth = (int64_t)(count + i),
				.module = module ? module->module : NULL,
				.build_id = module ? module->build_id : NULL,
				.offset = (int64_t)address.offset,
				.function = function_of(naming, &frames.list[i]),
				.file = frames.list[i].file,
				.line = frames.list[i].line ? frames.list[i].line : FIGURE_NULL,
				.inlined = i + 1 < frames.count,
			};
		count += frames.count;
	}
	return count;
}

static size_t write_all_frames(const struct naming *naming, struct stack_frame_row *rows)
{
	size_t count = 0;

	for (size_t i = 0; i < naming->list.count; i++) {
		const struct call_stack *stack = naming->list.stacks[i];

		if (naming->chosen[i]) {
			count += write_frames(naming, stack, rows ? rows + count : NULL);
			continue;
		}
		size_t kept_count;
		const struct stack_frame_row *kept =
			stack_text_frames(naming->snapshot, stack->id, &kept_count);

		if (rows && kept)
			memcpy(rows + count, kept, kept_count * sizeof(*rows));
		count += kept_count;
	}
	return count;
}

static void fill_frames(const struct naming *naming)
{
	size_t count = write_all_frames(naming, NULL);
	struct stack_frame_row *rows =
		cli_must(arena_array(&naming->snapshot->arena, count + 1, sizeof(*rows)));

	write_all_frames(naming, rows);
	naming->snapshot->tables[TABLE_STACK_FRAMES] = (struct table){ rows, count };
}

static void name_series(const struct naming *naming, enum series_scope scope, int64_t id,
			const char **name)
{
	struct call_stack **place =
		is_stack_series(scope) ? stack_list_find(naming->list, id) : NULL;

	if (place && (*place)->function)
		*name = (*place)->function;
}

void stacks_name(struct snapshot *snapshot, const struct name_request *request)
{
	struct naming naming = { .snapshot = snapshot, .request = request };
	struct history_row *epochs = snapshot->tables[TABLE_HISTORY].rows;
	struct trend_row *trends = snapshot->tables[TABLE_TRENDS].rows;

	if (!table_call_stack_count(snapshot))
		return;
	naming.list = stack_list_of(snapshot);
	naming.chosen = cli_must(calloc(naming.list.count, sizeof(bool)));
	naming.namer = namer_begin(snapshot, request->target, &request->search);
	choose_stacks(&naming);
	for (size_t i = 0; i < naming.list.count; i++)
		if (naming.chosen[i])
			name_stack(&naming, naming.list.stacks[i]);
	if (request->frames)
		fill_frames(&naming);
	for (size_t i = 0; i < snapshot->tables[TABLE_HISTORY].count; i++)
		name_series(&naming, epochs[i].scope, epochs[i].stack_id, &epochs[i].name);
	for (size_t i = 0; i < snapshot->tables[TABLE_TRENDS].count; i++)
		name_series(&naming, trends[i].scope, trends[i].stack_id, &trends[i].name);
	namer_end(naming.namer);
	free(naming.chosen);
	free(naming.list.stacks);
}

void stacks_name_for_summary(struct snapshot *snapshot, struct name_request request, bool all)
{
	struct stack_row *shown[STACKS_CHOSEN];
	int64_t ids[STACKS_CHOSEN];

	request.frames = true;
	request.skip_runtime = !all;
	if (!all) {
		request.stack_ids = ids;
		request.largest_mappings = STACKS_RANKED;
		request.stack_id_count = stack_ranking_choose(snapshot, shown);
		for (size_t i = 0; i < request.stack_id_count; i++)
			ids[i] = shown[i]->stack.id;
	}
	stacks_name(snapshot, &request);
}
