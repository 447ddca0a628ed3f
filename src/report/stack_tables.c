#include "report/stack_tables.h"

#include <string.h>

#include "base/memo.h"
#include "base/sort.h"
#include "base/writer.h"
#include "recorder/stack_index.h"
#include "report/figures.h"
#include "report/notes.h"
#include "report/stacks.h"
#include "report/tables.h"

enum { EXACT_BUDGET_FACTOR = 5, SOURCE_SLOTS = 4096 };

struct stack_copy {
	const struct stack *stack;
	int64_t id;
	amount alloc, current;
	enum stack_kind kind;
	int64_t samples, bytes_at_peak, inherited_bytes;
	int64_t temporary_count, timed_count;
	double variance, largest_variance, count_variance, lifetime_ns;
	size_t depth;
	bool has_series;
};

struct reading {
	struct names names;
	struct stack_copy others[STACK_KINDS];
	size_t frames_left; /* a ledger cannot have more, unless it is damaged */
	struct source_slot {
		frame_t stored;
		struct frame *frame;
	} * sources;
};

static int64_t at_least_zero(int64_t figure)
{
	return figure > 0 ? figure : 0;
}

/* It is 0 if the figures of that kind are exact. */
static uint32_t variance_unit_of(const struct ledger_header *header, enum stack_kind kind)
{
	return kind == STACK_OF_OBJECT ? OBJECT_VARIANCE_UNIT :
	       kind == STACK_OF_HEAP   ? header->variance_unit :
					 0;
}

/* A stack that lived through a long period may hold much from then, without a sample to show it. */
static void allow_for_long_period(const struct ledger_header *header, struct stack_copy *copy)
{
	uint32_t unit = variance_unit_of(header, copy->kind);
	int64_t blocks = copy->alloc[COUNT] / COUNT_UNIT;

	for (unsigned i = LONG_PERIODS; unit && blocks && i--;) {
		if (copy->id > header->last_stack_by_period[i] || !header->last_stack_by_period[i])
			continue;
		struct sample_weight one =
			sample_weight_of(copy->alloc[BYTES] / blocks, long_period_bytes(i), unit);

		if ((double)one.variance > copy->largest_variance)
			copy->largest_variance = (double)one.variance;
		return;
	}
}

static void add_copy(struct stack_copy *sum, const struct stack_copy *copy)
{
	sum->alloc += copy->alloc;
	sum->current += copy->current;
	sum->samples += copy->samples;
	sum->inherited_bytes += copy->inherited_bytes;
	sum->bytes_at_peak += copy->bytes_at_peak;
	sum->temporary_count += copy->temporary_count;
	sum->timed_count += copy->timed_count;
	sum->lifetime_ns += copy->lifetime_ns;
	sum->variance += copy->variance;
	sum->count_variance += copy->count_variance;
	if (copy->largest_variance > sum->largest_variance)
		sum->largest_variance = copy->largest_variance;
}

/* Of a stack's own record, or of one of its lanes. */
static struct stack_copy copy_part(const struct ledger_view *view, const struct stack *part)
{
	const struct stack_usage *usage = view_stack_usage(view, part);
	struct stack_copy copy = { .current = amount_max(stack_level(part), NOTHING) };

	acquire_fence();
	copy.alloc = copy.current;
	if (part->reset_epoch == view->header->reset_epoch) {
		copy.alloc = amount_max(amount_load(&part->alloc), copy.current);
		copy.count_variance = (double)at_least_zero(usage->count_variance);
		copy.temporary_count = at_least_zero(usage->temporary_count);
		copy.timed_count = at_least_zero(usage->timed_count);
		copy.lifetime_ns = (double)at_least_zero(usage->lifetime.of[LIFETIME_LOW]) +
				   (double)at_least_zero(usage->lifetime.of[LIFETIME_HIGH]) *
					   (1 << LIFETIME_LOW_BITS);
	}
	copy.bytes_at_peak = part->peak_number == view->header->peak_number ?
				     at_least_zero(part->bytes_at_peak) :
				     copy.current[BYTES];
	copy.samples = at_least_zero(part->samples);
	copy.variance = (double)at_least_zero(part->variance);
	copy.largest_variance = (double)at_least_zero(part->largest_variance);
	copy.inherited_bytes = at_least_zero(part->inherited_bytes);
	return copy;
}

/* Returns false for a lane, or a record that is spare or has passed to another stack meanwhile. */
static bool copy_stack(const struct ledger_view *view, const struct stack *stack,
		       struct stack_copy *copy)
{
	*copy = (struct stack_copy){ .stack = stack, .id = stack->id };
	if (view_stack_usage(view, stack)->base)
		return false;
	for (const struct stack *part = stack; part; part = view_next_lane(view, part)) {
		struct stack_copy more = copy_part(view, part);

		add_copy(copy, &more);
	}
	copy->depth = stack->depth;
	copy->has_series = stack->gauge.series;
	copy->kind = stack->record.key[STACK_KIND];
	if (!variance_unit_of(view->header, copy->kind))
		copy->samples = copy->current[COUNT] / COUNT_UNIT;
	allow_for_long_period(view->header, copy);

	acquire_fence();
	return copy->id && copy->id == stack->id && copy->kind < STACK_KINDS;
}

static void add_to_other(struct reading *reading, const struct stack_copy *copy)
{
	reading->others[copy->kind].kind = copy->kind;
	add_copy(&reading->others[copy->kind], copy);
}

/*
 * The variance comes from the samples themselves, so a stack that got too few of them would also
 * get too small an error. Allowing for one more sample makes up for that.
 */
static int64_t error_bytes_of(const struct stack_copy *copy, uint32_t variance_unit)
{
	return figures_error_of((copy->variance + copy->largest_variance) * variance_unit);
}

/* Blocks that were live at a reset count as allocated, so the error of the live ones is a floor. */
static int64_t error_count_of(const struct stack_copy *copy, uint32_t variance_unit)
{
	double blocks_per_byte =
		(double)copy->alloc[COUNT] / COUNT_UNIT / ((double)copy->alloc[BYTES] + 1);
	double unit = variance_unit * blocks_per_byte * blocks_per_byte;
	double variance = copy->count_variance > copy->variance * unit ? copy->count_variance :
									 copy->variance * unit;

	return figures_error_of(variance + copy->largest_variance * unit);
}

static struct frame source_frame(struct reading *reading, frame_t frame)
{
	const struct ledger_view *view = reading->names.view;
	const struct function_record *record =
		view_find(view, frame_function_ref(frame), RECORD_FUNCTION);
	size_t bytes = record ? view_text_capacity(view, record->text,
						   record->record.key[FUNCTION_CAPACITY]) :
				0;
	size_t length = bytes ? strnlen(record->text, bytes) : 0;
	struct frame found = { .runtime = RUNTIME_PYTHON,
			       .function = OVERFLOW_NAME,
			       .line = (uint32_t)frame };

	if (length + 1 < bytes) {
		found.function = notes_copy_text(reading->names.snapshot, record->text, length);
		found.file = notes_copy_text(reading->names.snapshot, record->text + length + 1,
					     bytes - length - 1);
	}
	return found;
}

/* Many stacks share a frame, and copying its names for each would take far more memory. */
static struct frame *intern_source(struct reading *reading, frame_t frame)
{
	size_t slot = hash_add(0, frame) % SOURCE_SLOTS;

	if (!reading->sources)
		reading->sources = arena_array(&reading->names.snapshot->arena, SOURCE_SLOTS,
					       sizeof(*reading->sources));
	if (!reading->sources ||
	    (frame_function_ref(frame) &&
	     !view_find(reading->names.view, frame_function_ref(frame), RECORD_FUNCTION)))
		return NULL;
	if (reading->sources[slot].stored != frame)
		reading->sources[slot] =
			(struct source_slot){ frame, frame_intern(reading->names.snapshot,
								  source_frame(reading, frame)) };
	return reading->sources[slot].frame;
}

/* Returns how many it could read. */
static size_t read_frames(struct reading *reading, const struct stack_copy *copy,
			  struct frame **frames)
{
	struct snapshot *snapshot = reading->names.snapshot;
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows;
	frame_t stored[MAX_STACK_DEPTH];
	size_t depth = stack_index_read_frames(reading->names.view, copy->stack, stored);

	for (size_t i = 0; i < depth && i < copy->depth; i++) {
		uint64_t module = stored[i] >> FRAME_OFFSET_BITS;

		if (stored[i] & FRAME_IS_SOURCE)
			frames[i] = intern_source(reading, stored[i]);
		else if (module <= snapshot->tables[TABLE_MODULES].count)
			frames[i] = frame_intern(
				snapshot,
				(struct frame){ .module = module ? &modules[module - 1] : NULL,
						.offset =
							stored[i] &
							((UINT64_C(1) << FRAME_OFFSET_BITS) - 1) });
		if (!frames[i])
			return i;
	}
	return depth < copy->depth ? depth : copy->depth;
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

static int64_t whole_blocks(int64_t count)
{
	return at_least_zero(count / (COUNT_UNIT / 2) + 1) / 2;
}

static void add_row(struct reading *reading, struct stack_copy *copy)
{
	const struct ledger_view *view = reading->names.view;
	struct table *table =
		&reading->names.snapshot
			 ->tables[copy->kind == STACK_OF_OBJECT ? TABLE_OBJECTS : TABLE_STACKS];
	uint32_t unit = variance_unit_of(view->header, copy->kind);
	bool has_usage = view->header->extension;

	if (stack_kind_is_mapping(copy->kind)) {
		add_mapping_row(reading, copy);
		return;
	}
	struct stack_row *row = (struct stack_row *)table->rows + table->count;

	if (!read_call_stack(reading, copy, &row->stack, &row->complete))
		return;
	row->inherited_bytes =
		view->header->knows_inherited && !view_extension(view)->inheritance_is_due ?
			at_least_zero(copy->inherited_bytes) :
			FIGURE_NULL;
	row->count_alloc = whole_blocks(copy->alloc[COUNT]);
	row->bytes_alloc = at_least_zero(copy->alloc[BYTES]);
	row->current_count = whole_blocks(copy->current[COUNT]);
	row->current_bytes = at_least_zero(copy->current[BYTES]);
	row->current_bytes_error = error_bytes_of(copy, unit);
	row->bytes_at_peak = at_least_zero(copy->bytes_at_peak);
	row->samples = at_least_zero(copy->samples);
	row->count_alloc_error = has_usage ? error_count_of(copy, unit) : FIGURE_NULL;
	row->count_temporary = has_usage ? whole_blocks(copy->temporary_count) : FIGURE_NULL;
	double mean_ns = copy->timed_count > 0 ?
				 copy->lifetime_ns * COUNT_UNIT / (double)copy->timed_count :
				 -1;

	row->mean_lifetime_ns = mean_ns >= 0 && mean_ns < 1e18 ? (int64_t)mean_ns : FIGURE_NULL;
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
		if (!copy_stack(view, stack, &copies[count]))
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
	size_t objects = 0;

	for (size_t i = 0; i < count; i++)
		objects += ((const struct stack_copy *)chosen[i])->kind == STACK_OF_OBJECT;
	table_reserve(snapshot, TABLE_STACKS, count - objects + 1);
	table_reserve(snapshot, TABLE_OBJECTS, objects + 1);
	table_reserve(snapshot, TABLE_MAPPINGS, count + STACK_KINDS);
	if (snapshot->arena.failed)
		return;
	for (struct stack_copy *other = reading->others; other < reading->others + STACK_KINDS;
	     other++)
		if (other->alloc[COUNT] || other->bytes_at_peak || other->inherited_bytes)
			add_row(reading, other);
	for (size_t i = 0; i < count; i++)
		add_row(reading, (struct stack_copy *)chosen[i]);
}

static void read_sizes(struct snapshot *snapshot, const struct extension *extension)
{
	bool has_room = table_reserve(snapshot, TABLE_SIZES, SIZE_POWERS);

	for (int i = 0; has_room && i < SIZE_POWERS; i++) {
		int64_t current = whole_blocks(extension->sizes[i].current_count);
		int64_t alloc = whole_blocks(extension->sizes[i].alloc_count);

		if (alloc || current)
			*(struct size_row *)table_add(snapshot, TABLE_SIZES) =
				(struct size_row){ (INT64_C(1) << i) / 2, (INT64_C(1) << i) - 1,
						   alloc > current ? alloc : current, current };
	}
}

void stack_tables_read(struct names names)
{
	struct reading reading = { .names = names,
				   .frames_left =
					   names.view->mapped_limit_bytes / sizeof(frame_t) };

	reading.names.is_damaged = false;
	read_stacks(&reading);
	read_sizes(names.snapshot, view_extension(names.view));
	if (view_extension(names.view)->inheritance_is_due)
		notes_add_warning(
			names.snapshot,
			"the process has hardly used the heap since its fork, so the stacks and mappings that it inherited are not listed: its parent has them");
	if (reading.names.is_damaged)
		notes_add_warning(
			names.snapshot,
			"the table of call stacks is damaged, so some stacks are cut short or missing");
}
