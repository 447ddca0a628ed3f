#include "cli/top/table_model.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/texts.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "cli/top/lookup.h"
#include "cli/trend/series.h"
#include "cli/trend/trend.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

/* The rate of a sum that should only rise. */
static int64_t rise(const struct poller *poller, int64_t now, int64_t before)
{
	return now < before || poller->latest->has_lost_process ? FIGURE_NULL :
								  poller_rate(poller, now - before);
}

static void fill_allocation_rates(int64_t *figures, const struct poller *poller,
				  enum table_id table, const struct summary_row *now,
				  const struct summary_row *before)
{
	figures[FIELD_ALLOCS] = figures[FIELD_ALLOCATED] = FIGURE_NULL;
	if (table != TABLE_THREAD && table != TABLE_THREAD_BY_EVENT) {
		figures[FIELD_ALLOCS] =
			rise(poller, now->lifetime_count_alloc, before->lifetime_count_alloc);
		figures[FIELD_ALLOCATED] =
			rise(poller, now->lifetime_bytes_alloc, before->lifetime_bytes_alloc);
	} else if (poller->previous &&
		   poller->previous->tree.merged.reset_ns == poller->latest->tree.merged.reset_ns) {
		/* Threads have only the sums that a reset takes back. */
		figures[FIELD_ALLOCS] = rise(poller, now->count_alloc, before->count_alloc);
		figures[FIELD_ALLOCATED] = rise(poller, now->bytes_alloc, before->bytes_alloc);
	}
}

static void fill_summary(struct model_row *row, const struct poller *poller, enum table_id table,
			 const struct summary_row *now, const struct summary_row *before,
			 const struct summary_row *baseline)
{
	int64_t *figures = row->figures;

	figures[FIELD_TID] = now->thread_os_id;
	figures[FIELD_THREADS] = now->threads_live;
	figures[FIELD_LIVE] = now->current_bytes;
	figures[FIELD_BLOCKS] = now->current_count;
	figures[FIELD_PEAK] = now->high_bytes;
	figures[FIELD_ORPHANS] = now->orphan_bytes;
	figures[FIELD_INHERITED] = now->inherited_bytes;
	figures[FIELD_GROWTH] = poller_rate(poller, now->current_bytes - before->current_bytes);
	figures[FIELD_CHANGE] = poller->point_count > 1 ?
					now->current_bytes - baseline->current_bytes :
					FIGURE_NULL;
	fill_allocation_rates(figures, poller, table, now, before);
	row->peak_error = now->high_bytes_error;
	row->is_estimate = snapshot_is_light(&poller->latest->tree.merged);
	figures[FIELD_ERROR] = now->current_bytes_error;
	row->relative_error = stack_text_error(&poller->latest->tree.merged, now->current_bytes,
					       now->current_bytes_error);
	row->peak_is_floor = poller->latest->tree.merged.tables[TABLE_PROCESSES].count > 1;
}

static void fill_handoff(struct model_row *row, const struct poller *poller,
			 const struct handoff_row *now, const struct handoff_row *before)
{
	row->texts[0] = or_blank(now->from_pool);
	row->texts[1] = or_blank(now->to_pool);
	row->figures[FIELD_HANDED] = now->bytes;
	row->figures[FIELD_BLOCKS] = now->count;
	row->figures[FIELD_FREED] = rise(poller, now->lifetime_bytes, before->lifetime_bytes);
	row->figures[FIELD_FREES] = rise(poller, now->lifetime_count, before->lifetime_count);
}

static void name_summary(struct model_row *row, const struct view *view,
			 const struct summary_row *source)
{
	const char *name = source->event_name, *detail = NULL;

	if (!strcmp(view->name, "pools")) {
		name = source->pool;
	} else if (view->table == TABLE_THREAD) {
		name = source->thread_name;
		detail = source->pool;
	} else if (view->table == TABLE_ACCOUNT) {
		name = source->user;
		detail = source->host;
	}
	row->texts[0] = or_blank(name);
	row->texts[1] = or_blank(detail);
}

static bool passes(const struct model_row *row, const struct view *view, const char *filter)
{
	char id[24] = "";

	if (view->table == TABLE_THREAD || view->table == TABLE_PROCESSES)
		writer_print(id, sizeof(id), "%ld",
			     row->figures[view->table == TABLE_THREAD ? FIELD_TID : FIELD_PID]);
	for (int i = 0; i < TEXT_FIELDS; i++)
		if (strcasestr(or_blank(row->texts[i]), filter))
			return true;
	return !strcmp(id, filter);
}

/* Names and ids rise, and figures fall. Ties go by key, so that equal rows keep their places. */
static int compare_rows(const void *first, const void *second, void *context)
{
	const struct model_request *request = context;
	const struct model_row *a = first, *b = second;
	enum field field = request->order;
	int order = ORDER(b->figures[field], a->figures[field]);

	if (field_specs[field].unit == UNIT_TEXT)
		order = strverscmp(a->texts[field - FIELD_NAME], b->texts[field - FIELD_NAME]);
	if (field_specs[field].unit == UNIT_ID)
		order = -order;
	if (!order)
		return strcmp(a->key, b->key);
	return request->reversed ? -order : order;
}

/* The rate if the series grows, 0 if it is steady, and otherwise FIGURE_NULL. */
static int64_t figure_of_trend(enum trend_kind trend, int64_t bytes_per_second)
{
	if (trend == TREND_GROWING)
		return bytes_per_second;
	return trend == TREND_STEADY ? 0 : FIGURE_NULL;
}

static int64_t trend_figure(const struct poller *poller, enum series_scope scope, const char *name,
			    int64_t stack_id)
{
	table_each(const struct trend_row, row, &poller->with_trends->tree.merged, TABLE_TRENDS)
		if (row->scope == scope &&
		    (name ? !compare_texts(row->name, name) : row->stack_id == stack_id))
			return figure_of_trend(row->trend, row->growth_bytes_per_second);
	return FIGURE_NULL;
}

static bool is_in_opened_row(struct arena *arena, const struct model_request *request, void *row)
{
	return !request->outer ||
	       !strcmp(lookup_key(arena, request->outer->table, row), request->opened_key);
}

static void make_room(struct table_model *model, size_t count)
{
	model->rows = cli_must(arena_array(&model->arena, count + 1, sizeof(*model->rows)));
}

static void add_row(struct table_model *model, const struct model_row *row, const char *filter)
{
	if (passes(row, model->view, filter))
		model->rows[model->count++] = *row;
}

static void add_summary_rows(struct table_model *model, const struct poller *poller,
			     const struct model_request *request)
{
	const struct snapshot *latest = &poller->latest->tree.merged;
	enum table_id table = model->view->table;
	struct arena *arena = &model->arena;
	struct lookup previous = lookup_make(arena, poller->previous, table);
	struct lookup baseline = lookup_make(arena, poller->baseline, table);

	make_room(model, latest->tables[table].count);
	for (size_t i = 0; i < latest->tables[table].count; i++) {
		void *now = table_row(latest, table, i);

		if (!is_in_opened_row(arena, request, now))
			continue;
		struct model_row row = { .key = lookup_key(arena, table, now) };

		if (table == TABLE_HANDOFFS) {
			fill_handoff(&row, poller, now, lookup_find(&previous, row.key));
		} else {
			name_summary(&row, model->view, now);
			fill_summary(&row, poller, table, now, lookup_find(&previous, row.key),
				     lookup_find(&baseline, row.key));
			row.figures[FIELD_TREND] =
				trend_figure(poller, model->view->trend_scope, row.texts[0], 0);
		}
		add_row(model, &row, request->filter);
	}
}

static void fill_process(struct model_row *row, const struct poller *poller,
			 const struct process_row *now, const struct process_row *before,
			 const struct process_row *baseline)
{
	int64_t *figures = row->figures;

	row->texts[0] = or_blank(now->title ? now->title : now->command);
	row->is_estimate = snapshot_is_light(&poller->latest->tree.merged);
	row->texts[1] = state_words[now->state];
	figures[FIELD_PID] = now->pid;
	figures[FIELD_PARENT] = now->parent_pid;
	figures[FIELD_LIVE] = now->current_bytes;
	figures[FIELD_INHERITED] = now->inherited_bytes;
	figures[FIELD_PEAK] = now->high_bytes;
	figures[FIELD_MAPPED] = now->mapped_bytes;
	figures[FIELD_RSS] = now->rss_bytes;
	figures[FIELD_PSS] = now->pss_bytes;
	figures[FIELD_GROWTH] = figures[FIELD_CHANGE] = FIGURE_NULL;
	if (now->current_bytes == FIGURE_NULL || poller->point_count == 1)
		return;
	/* A process that had no ledger yet stood at zero. */
	figures[FIELD_CHANGE] = now->current_bytes - MAX(baseline->current_bytes, 0);
	if (now->state == PROCESS_RUNNING)
		figures[FIELD_GROWTH] =
			poller_rate(poller, now->current_bytes - MAX(before->current_bytes, 0));
}

static void add_process_rows(struct table_model *model, const struct poller *poller,
			     const char *filter)
{
	const struct snapshot *latest = &poller->latest->tree.merged;
	struct arena *arena = &model->arena;
	struct lookup previous = lookup_make(arena, poller->previous, TABLE_PROCESSES);
	struct lookup baseline = lookup_make(arena, poller->baseline, TABLE_PROCESSES);
	struct lookup trends = lookup_make(arena, poller->with_trends, TABLE_PROCESSES);

	make_room(model, latest->tables[TABLE_PROCESSES].count);
	table_each(struct process_row, now, latest, TABLE_PROCESSES) {
		/* The old workers that each reload leaves behind would bury the others. */
		if (poller->state == POLLER_RUNNING && now->state == PROCESS_EXITED)
			continue;
		struct model_row row = { .key = lookup_key(arena, TABLE_PROCESSES, now) };
		const struct process_row *judged = lookup_find(&trends, row.key);

		fill_process(&row, poller, now, lookup_find(&previous, row.key),
			     lookup_find(&baseline, row.key));
		row.figures[FIELD_TREND] =
			figure_of_trend(judged->trend, judged->growth_bytes_per_second);
		add_row(model, &row, filter);
	}
}

/* FIGURE_NULL if the reading has no stacks. A stack that it lacks stood at zero. */
static int64_t earlier_value(const struct reading *reading, const struct call_stack *stack,
			     enum stack_figure figure)
{
	if (!reading || reading->omitted & OMIT_STACKS || (!stack->id && figure == MAPPED_BYTES))
		return FIGURE_NULL;
	const struct call_stack *earlier = stack_find(&reading->tree.merged, stack->id);

	return earlier ? stack_share_of(&reading->tree.merged, earlier, figure).value : 0;
}

static int64_t change_of(const struct poller *poller, const struct call_stack *stack,
			 enum stack_figure figure, int64_t now)
{
	int64_t before = earlier_value(poller->baseline, stack, figure);

	return poller->point_count > 1 && before != FIGURE_NULL ? now - before : FIGURE_NULL;
}

static void fill_stack(struct model_row *row, const struct poller *poller,
		       const struct stack_row *now)
{
	const struct snapshot *latest = &poller->latest->tree.merged;
	struct stack_share live = stack_share_of(latest, &now->stack, LIVE_BYTES);
	int64_t allocated = earlier_value(poller->previous, &now->stack, ALLOCATED_BYTES);
	int64_t *figures = row->figures;

	figures[FIELD_LIVE] = live.value;
	figures[FIELD_ERROR] = live.error;
	figures[FIELD_BLOCKS] = now->current_count;
	figures[FIELD_INHERITED] = now->inherited_bytes;
	figures[FIELD_TEMPORARY] = now->count_temporary;
	figures[FIELD_AT_PEAK] = now->bytes_at_peak;
	figures[FIELD_CHANGE] = change_of(poller, &now->stack, LIVE_BYTES, live.value);
	figures[FIELD_ALLOCATED] =
		allocated == FIGURE_NULL ? FIGURE_NULL : rise(poller, now->bytes_alloc, allocated);
	row->relative_error = stack_text_error(latest, live.value, live.error);
}

static void fill_mapping(struct model_row *row, const struct poller *poller,
			 const struct mapping_row *now)
{
	row->texts[2] = or_blank(now->kind);
	row->figures[FIELD_MAPPED] = now->mapped_bytes;
	row->figures[FIELD_RESIDENT] = now->resident_bytes;
	row->figures[FIELD_RANGES] = now->count;
	row->figures[FIELD_CHANGE] =
		change_of(poller, &now->stack, MAPPED_BYTES, now->mapped_bytes);
}

static bool is_worth_a_row(enum table_id table, const void *row)
{
	const struct stack_row *stack = row;

	if (table == TABLE_MAPPINGS)
		return ((const struct mapping_row *)row)->mapped_bytes > 0;
	return stack->current_bytes > 0 || stack->bytes_at_peak > 0 || stack->inherited_bytes > 0;
}

static const char *source_text(struct arena *arena, const char *file, int64_t line)
{
	char text[STACK_LABEL_BYTES];
	struct writer out = writer_fixed(text, sizeof(text));

	stack_text_source(&out, file, line);
	return arena_text(arena, text);
}

static void add_stack_rows(struct table_model *model, const struct poller *poller,
			   const struct model_request *request, enum table_id table)
{
	const struct snapshot *latest = &poller->latest->tree.merged;
	struct arena *arena = &model->arena;

	for (size_t i = 0; i < latest->tables[table].count; i++) {
		void *now = table_row(latest, table, i);
		const struct call_stack *stack = now;
		struct summary_row owner = { .pool = stack->pool, .event_name = stack->event_name };
		char pool[STACK_LABEL_BYTES];
		struct writer out = writer_fixed(pool, sizeof(pool));

		if (!is_worth_a_row(table, stack) || !is_in_opened_row(arena, request, &owner))
			continue;
		stack_charge(latest, stack);
		stack_text_pool(&out, latest, stack);
		writer_text(&out, table == TABLE_OBJECTS ? " objects" : "");
		struct model_row row = {
			.key = lookup_key(arena, table, now),
			.texts = { stack->function, source_text(arena, stack->file, stack->line),
				   arena_text(arena, pool) },
			.figures[FIELD_TREND] =
				trend_figure(poller, series_scope_of(table), NULL, stack->id),
		};

		if (table == TABLE_MAPPINGS)
			fill_mapping(&row, poller, now);
		else
			fill_stack(&row, poller, now);
		add_row(model, &row, request->filter);
	}
}

/* The key of a stack's row begins with its id. */
static void add_frame_rows(struct table_model *model, const struct snapshot *snapshot,
			   const struct model_request *request)
{
	struct frame_walk walk = { .snapshot = snapshot,
				   .stack = stack_find(snapshot,
						       strtoll(request->opened_key, NULL, 10)) };
	struct arena *arena = &model->arena;
	int64_t depth = 0;

	for (struct frame_walk all = walk; all.stack && frame_walk_next(&all);)
		depth++;
	make_room(model, (size_t)depth);
	for (depth = 0; walk.stack && frame_walk_next(&walk); depth++) {
		const struct frame *frame = walk.frame;
		const char *place = frame->inlined_into ? "(inlined)" :
				    frame->module	? basename(frame->module->module) :
							  runtime_names[frame->runtime];
		char key[24], address[FRAME_ADDRESS_BYTES];

		writer_print(key, sizeof(key), "%020ld", depth);
		add_row(model,
			&(struct model_row){
				.key = arena_text(arena, key),
				.texts = { arena_text(arena, frame_function(frame, address)),
					   source_text(arena, frame->file, frame->line), place },
				.figures[FIELD_DEPTH] = depth },
			request->filter);
	}
}

static void add_code_rows(struct table_model *model, const struct poller *poller,
			  const struct model_request *request)
{
	make_room(model, stack_count(&poller->latest->tree.merged));
	add_stack_rows(model, poller, request, model->view->table);
	if (model->view->table == TABLE_STACKS)
		add_stack_rows(model, poller, request, TABLE_OBJECTS);
}

void table_model_fill(struct table_model *model, const struct poller *poller,
		      const struct model_request *request)
{
	const struct reading *previous = poller->previous ? poller->previous : poller->latest;

	table_model_release(model);
	model->view = request->view;
	fill_summary(&model->total, poller, TABLE_GLOBAL,
		     snapshot_global(&poller->latest->tree.merged),
		     snapshot_global(&previous->tree.merged),
		     snapshot_global(&poller->baseline->tree.merged));
	if (model->view->table == TABLE_STACKS || model->view->table == TABLE_MAPPINGS)
		add_code_rows(model, poller, request);
	else if (model->view->table == TABLE_STACK_FRAMES)
		add_frame_rows(model, &poller->latest->tree.merged, request);
	else if (model->view->table == TABLE_PROCESSES)
		add_process_rows(model, poller, request->filter);
	else if (model->view->fields[0])
		add_summary_rows(model, poller, request);
	cli_must(model->arena.failed ? NULL : model);
	if (model->count)
		qsort_r(model->rows, model->count, sizeof(*model->rows), compare_rows,
			(void *)request);
}

void table_model_release(struct table_model *model)
{
	arena_release(&model->arena);
	*model = (struct table_model){ 0 };
}
