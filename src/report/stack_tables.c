#include "report/stack_tables.h"

#include "base/sort.h"
#include "base/writer.h"
#include "ledger/records.h"
#include "recorder/sample_weight.h"
#include "report/notes.h"
#include "report/stacks.h"

enum { EXACT_BUDGET_FACTOR = 5 };

struct stack_copy {
	const struct stack *stack;
	int64_t id;
	amount alloc, current;
	enum stack_kind kind;
	int64_t samples, bytes_at_peak, inherited_bytes;
	double variance, largest_variance;
	size_t depth;
	bool has_series;
};

struct reading {
	struct names names;
	struct stack_copy others[STACK_KINDS];
	size_t frames_left; /* a ledger cannot have more, unless it is damaged */
};

static int64_t at_least_zero(int64_t figure)
{
	return figure > 0 ? figure : 0;
}

/* A stack that lived through a long period may hold much from then, without a sample to show it. */
static void allow_for_long_period(const struct ledger_header *header, struct stack_copy *copy)
{
	uint32_t unit = header->variance_unit;
	int64_t blocks = copy->alloc[COUNT] / COUNT_UNIT;

	for (unsigned i = LONG_PERIODS; unit && blocks && copy->kind == STACK_OF_HEAP && i--;) {
		if (copy->id > header->last_stack_by_period[i] || !header->last_stack_by_period[i])
			continue;
		struct sample_weight one =
			sample_weight_of(copy->alloc[BYTES] / blocks, long_period_bytes(i), unit);

		if ((double)one.variance > copy->largest_variance)
			copy->largest_variance = (double)one.variance;
		return;
	}
}

/* Returns false for a record that is spare, or that passed to another stack meanwhile. */
static bool copy_stack(const struct ledger_header *header, const struct stack *stack,
		       struct stack_copy *copy)
{
	*copy = (struct stack_copy){ .stack = stack, .id = stack->id };
	copy->current = amount_max(amount_load(&stack->current), NOTHING);
	acquire_fence();
	copy->alloc = stack->reset_epoch == header->reset_epoch ?
			      amount_max(amount_load(&stack->alloc), copy->current) :
			      copy->current;
	copy->bytes_at_peak = stack->peak_number == header->peak_number ?
				      at_least_zero(stack->bytes_at_peak) :
				      copy->current[BYTES];
	copy->samples = at_least_zero(stack->samples);
	copy->variance = (double)at_least_zero(stack->variance);
	copy->largest_variance = (double)at_least_zero(stack->largest_variance);
	copy->depth = stack->depth;
	copy->has_series = stack->gauge.series;
	copy->inherited_bytes = at_least_zero(stack->inherited_bytes);
	copy->kind = stack->record.key[STACK_KIND];
	allow_for_long_period(header, copy);

	acquire_fence();
	return copy->id && copy->id == stack->id && copy->kind < STACK_KINDS;
}

static void add_to_other(struct reading *reading, const struct stack_copy *copy)
{
	struct stack_copy *other = &reading->others[copy->kind];

	other->kind = copy->kind;
	other->alloc += copy->alloc;
	other->current += copy->current;
	other->samples += copy->samples;
	other->inherited_bytes += copy->inherited_bytes;
	other->bytes_at_peak += copy->bytes_at_peak;
	other->variance += copy->variance;
	if (copy->largest_variance > other->largest_variance)
		other->largest_variance = copy->largest_variance;
}

/*
 * The variance comes from the samples themselves, so a stack that got too few of them would also
 * get too small an error. Allowing for one more sample makes up for that.
 */
static int64_t error_bytes_of(const struct stack_copy *copy, uint32_t variance_unit)
{
	const double normal_95 = 1.96;
	double variance = (copy->variance + copy->largest_variance) * variance_unit;

	return (int64_t)(normal_95 * __builtin_sqrt(variance));
}

/* Returns how many it could read. */
static size_t read_frames(struct reading *reading, const struct stack_copy *copy,
			  struct frame **frames)
{
	struct snapshot *snapshot = reading->names.snapshot;
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows;
	const struct frame_block *block = NULL;

	for (size_t i = 0; i < copy->depth; i++) {
		if (i % FRAMES_PER_BLOCK == 0)
			block = view_find(reading->names.view,
					  block ? block->next : copy->stack->frames, RECORD_FRAMES);
		if (!block)
			return i;
		frame_t frame = block->frames[i % FRAMES_PER_BLOCK];
		uint64_t module = frame >> FRAME_OFFSET_BITS;

		if (module > snapshot->tables[TABLE_MODULES].count)
			return i;
		frames[i] = frame_intern(
			snapshot,
			(struct frame){ .module = module ? &modules[module - 1] : NULL,
					.offset =
						frame & ((UINT64_C(1) << FRAME_OFFSET_BITS) - 1) });
		if (!frames[i])
			return i;
	}
	return copy->depth;
}

/* Returns false if the record has passed to another stack since its figures were read. */
static bool read_call_stack(struct reading *reading, struct stack_copy *copy,
			    struct call_stack *out, int64_t *is_complete)
{
	const struct stack *stack = copy->stack;

	*is_complete = false;
	if (!stack) {
		*out = (struct call_stack){ .pool = OVERFLOW_NAME,
					    .event_name = OVERFLOW_NAME,
					    .function = OVERFLOW_NAME,
					    .line = FIGURE_NULL };
		return true;
	}
	bool is_possible = copy->depth <= MAX_STACK_DEPTH && copy->depth <= reading->frames_left;

	if (!is_possible)
		copy->depth = 0;
	reading->frames_left -= copy->depth;
	struct frame **frames =
		arena_array(&reading->names.snapshot->arena, copy->depth, sizeof(void *));
	size_t depth = frames ? read_frames(reading, copy, frames) : 0;
	ref pool = stack->record.key[STACK_POOL], event = stack->record.key[STACK_EVENT];
	bool is_whole = is_possible && depth == copy->depth;

	*is_complete = is_whole && stack->is_complete;
	acquire_fence();
	if (stack->id != copy->id)
		return false;
	reading->names.is_damaged |= !is_whole;
	*out = (struct call_stack){ .id = copy->id,
				    .pool = names_of(&reading->names, pool),
				    .event_name = names_of(&reading->names, event),
				    .line = FIGURE_NULL,
				    .frames = frames,
				    .depth = depth };
	return true;
}

static void add_mapping_row(struct reading *reading, struct stack_copy *copy)
{
	static const char *const kinds[STACK_KINDS] = { NULL, "anonymous", "shared", "file" };
	struct table *table = &reading->names.snapshot->tables[TABLE_MAPPINGS];
	struct mapping_row *row = (struct mapping_row *)table->rows + table->count;
	int64_t is_complete;

	/* A stack that has unmapped everything keeps its row while the history refers to it. */
	if ((copy->current[BYTES] <= 0 && !copy->has_series) ||
	    !read_call_stack(reading, copy, &row->stack, &is_complete))
		return;
	row->kind = kinds[copy->kind];
	row->count = at_least_zero(copy->current[COUNT] / COUNT_UNIT);
	row->mapped_bytes = copy->current[BYTES];
	row->resident_bytes = FIGURE_NULL;
	table->count++;
}

static void add_row(struct reading *reading, struct stack_copy *copy)
{
	struct table *table = &reading->names.snapshot->tables[TABLE_STACKS];
	struct stack_row *row = (struct stack_row *)table->rows + table->count;

	if (copy->kind != STACK_OF_HEAP) {
		add_mapping_row(reading, copy);
		return;
	}
	if (!read_call_stack(reading, copy, &row->stack, &row->complete))
		return;
	row->inherited_bytes = reading->names.view->header->knows_inherited ?
				       at_least_zero(copy->inherited_bytes) :
				       FIGURE_NULL;
	row->count_alloc = at_least_zero(copy->alloc[COUNT] / (COUNT_UNIT / 2) + 1) / 2;
	row->bytes_alloc = at_least_zero(copy->alloc[BYTES]);
	row->current_count = at_least_zero(copy->current[COUNT] / (COUNT_UNIT / 2) + 1) / 2;
	row->current_bytes = at_least_zero(copy->current[BYTES]);
	row->current_bytes_error = error_bytes_of(copy, reading->names.view->header->variance_unit);
	row->bytes_at_peak = at_least_zero(copy->bytes_at_peak);
	row->samples = at_least_zero(copy->samples);
	table->count++;
}

/* A stack with history may be the one that grows, however small it still is. */
static int64_t importance_of(const struct stack_copy *copy)
{
	enum { ALLOC_DIVISOR = 1024, SERIES_FACTOR = 16 };
	int64_t bytes = copy->current[BYTES] / 2 + copy->bytes_at_peak / 4 +
			copy->inherited_bytes / 8 + copy->alloc[BYTES] / ALLOC_DIVISOR;

	return copy->has_series ? bytes : bytes / SERIES_FACTOR;
}

static bool is_more_important(const void *first, const void *second)
{
	return importance_of(first) > importance_of(second);
}

static bool is_older(const void *first, const void *second)
{
	return ((const struct stack_copy *)first)->id < ((const struct stack_copy *)second)->id;
}

/* Returns how many stacks are left. */
static size_t keep_within_budget(struct reading *reading, const void **copies, size_t count)
{
	size_t budget = reading->names.snapshot->frame_budget, frames = 0, kept = 0;
	bool is_exact = !reading->names.view->header->variance_unit;

	sort_pointers(copies, count, is_more_important);
	for (size_t i = 0; i < count; i++) {
		const struct stack_copy *copy = copies[i];

		if (frames < (is_exact && copy->samples ? EXACT_BUDGET_FACTOR * budget : budget)) {
			frames += copy->depth + 1;
			copies[kept++] = copy;
		} else {
			add_to_other(reading, copy);
		}
	}
	return kept;
}

/* Returns the newest record, or NULL if there is none or it cannot be believed. */
static const void *newest_of(struct reading *reading, enum record_kind kind, size_t *count)
{
	const struct ledger_view *view = reading->names.view;
	bool exists = view->header->newest[kind];
	const struct record *newest = view_newest(view, kind);

	*count = newest ? (size_t)newest->serial + 1 : 0;
	if (*count > view->mapped_limit_bytes / view_record_bytes(kind))
		*count = 0;
	reading->names.is_damaged |= exists && !*count;
	return *count ? newest : NULL;
}

static struct module_row read_module(struct reading *reading, const struct module_record *module)
{
	struct snapshot *snapshot = reading->names.snapshot;
	size_t path_bytes = view_text_capacity(reading->names.view, module->path,
					       module->record.key[MODULE_PATH_CAPACITY]);
	size_t id_length = module->record.key[MODULE_BUILD_ID_LENGTH];
	char id[2 * BUILD_ID_BYTES + 1];
	struct writer hex = writer_fixed(id, sizeof(id));

	for (size_t i = 0; i < id_length && i < BUILD_ID_BYTES; i++)
		writer_format(&hex, "%02x", module->build_id[i]);
	return (struct module_row){ notes_copy_text(snapshot, module->path, path_bytes),
				    id_length ? arena_text(&snapshot->arena, id) : NULL,
				    module->file_bytes > 0 ? module->file_bytes : FIGURE_NULL,
				    module->file_bytes > 0 ? module->file_mtime_ns : FIGURE_NULL };
}

/* This comes after the stacks are listed, so that it finds every module that they name. */
static void read_modules(struct reading *reading)
{
	struct snapshot *snapshot = reading->names.snapshot;
	size_t count;
	const struct module_record *module = newest_of(reading, RECORD_MODULE, &count);
	struct module_row *rows =
		count <= LIMIT_MODULES ? arena_array(&snapshot->arena, count, sizeof(*rows)) : NULL;
	size_t left = count;

	for (; rows && module && left; module = view_older(reading->names.view, &module->record))
		rows[--left] = read_module(reading, module);
	reading->names.is_damaged |= left > 0;
	snapshot->tables[TABLE_MODULES] = (struct table){ rows, left ? 0 : count };
}

static void read_stacks(struct reading *reading)
{
	struct snapshot *snapshot = reading->names.snapshot;
	const struct ledger_view *view = reading->names.view;
	size_t records, count = 0;
	const struct stack *stack = newest_of(reading, RECORD_STACK, &records);
	struct stack_copy *copies = arena_array(&snapshot->arena, records, sizeof(*copies));
	const void **chosen = arena_array(&snapshot->arena, records, sizeof(*chosen));

	for (; copies && chosen && stack && records;
	     stack = view_older(view, &stack->record), records--) {
		if (!copy_stack(view->header, stack, &copies[count]))
			continue;
		if (copies[count].id < 0) {
			add_to_other(reading, &copies[count]);
		} else {
			chosen[count] = &copies[count];
			count++;
		}
	}
	reading->names.is_damaged |= records > 0;
	read_modules(reading);
	if (snapshot->frame_budget)
		count = keep_within_budget(reading, chosen, count);
	sort_pointers(chosen, count, is_older);
	snapshot->tables[TABLE_STACKS].rows =
		arena_array(&snapshot->arena, count + 1, sizeof(struct stack_row));
	snapshot->tables[TABLE_MAPPINGS].rows =
		arena_array(&snapshot->arena, count + STACK_KINDS, sizeof(struct mapping_row));
	if (snapshot->arena.failed)
		return;
	for (struct stack_copy *other = reading->others; other < reading->others + STACK_KINDS;
	     other++)
		if (other->alloc[COUNT] || other->bytes_at_peak || other->inherited_bytes)
			add_row(reading, other);
	for (size_t i = 0; i < count; i++)
		add_row(reading, (struct stack_copy *)chosen[i]);
}

void stack_tables_read(struct names names)
{
	struct reading reading = { .names = names,
				   .frames_left =
					   names.view->mapped_limit_bytes / sizeof(frame_t) };

	reading.names.is_damaged = false;
	read_stacks(&reading);
	if (reading.names.is_damaged)
		notes_add_warning(
			names.snapshot,
			"the table of call stacks is damaged, so some stacks are cut short or missing");
}
