#include "cli/target/dump_stacks.h"

#include <string.h>

#include "base/texts.h"
#include "cli/common/array.h"
#include "report/stacks.h"
#include "report/tables.h"

enum { AMBIGUOUS = -2 };

struct modules {
	struct module_row *rows;
	size_t count;
	json_t *indices; /* by build id and path */
	struct writer key;
};

static const char *key_of(struct modules *modules, const char *path, const char *build_id)
{
	modules->key.length = 0;
	writer_format(&modules->key, "%s %s", or_blank(build_id), path);
	return modules->key.text;
}

static void add_module(struct modules *modules, struct module_row row, bool wins_over_others)
{
	const char *key = key_of(modules, row.module, row.build_id);
	bool is_ambiguous = !wins_over_others && json_object_get(modules->indices, key);

	json_object_set_new_nocheck(
		modules->indices, key,
		json_integer(is_ambiguous ? AMBIGUOUS : (json_int_t)modules->count));
	array_add(modules->rows, modules->count, row);
}

/*
 * A frame does not say which of two builds without a build id it is in. It then gets a module with
 * no size and time, which no file matches.
 */
static int64_t index_of(struct modules *modules, const struct stack_frame_row *frame)
{
	const json_t *index =
		json_object_get(modules->indices, key_of(modules, frame->module, frame->build_id));

	if (index && json_integer_value(index) != AMBIGUOUS)
		return json_integer_value(index);
	add_module(modules,
		   (struct module_row){ frame->module, frame->build_id, FIGURE_NULL, FIGURE_NULL },
		   true);
	return (int64_t)modules->count - 1;
}

static int compare_stacks(const void *left, const void *right)
{
	const struct call_stack *a = left, *b = right;

	return ORDER(a->id, b->id);
}

static int compare_frames(const void *left, const void *right)
{
	const struct stack_frame_row *a = left, *b = right;

	return a->stack_id != b->stack_id ? ORDER(a->stack_id, b->stack_id) :
					    ORDER(a->depth, b->depth);
}

static enum runtime runtime_of(const struct stack_frame_row *row)
{
	if (row->runtime && !strcmp(row->runtime, runtime_names[RUNTIME_PYTHON]))
		return RUNTIME_PYTHON;
	return row->module ? RUNTIME_NATIVE : RUNTIME_JIT;
}

/* A frame's module may be one that the dump does not list, so this completes the list first. */
static void list_modules(struct snapshot *snapshot, struct modules *modules)
{
	struct table *listed = &snapshot->tables[TABLE_MODULES];

	for (size_t i = 0; i < listed->count; i++) {
		struct module_row row = ((struct module_row *)listed->rows)[i];

		add_module(modules, row, row.file_bytes == FIGURE_NULL);
	}
	table_each(const struct stack_frame_row, row, snapshot, TABLE_STACK_FRAMES)
		if (row->module)
			index_of(modules, row);
	modules->rows =
		array_move(modules->rows, modules->count, sizeof(*modules->rows), &snapshot->arena);
	*listed = (struct table){ modules->rows, modules->count };
}

static struct frame frame_of_row(struct modules *modules, const struct stack_frame_row *row)
{
	enum runtime runtime = runtime_of(row);

	return (struct frame){
		.module = runtime == RUNTIME_NATIVE ? &modules->rows[index_of(modules, row)] : NULL,
		.offset = runtime == RUNTIME_PYTHON ? 0 : (uint64_t)row->offset,
		.function = row->function,
		.full_function = row->function,
		.symbol = row->function,
		.file = row->file,
		.line = row->line > 0 && row->line <= INT32_MAX ? (int)row->line : 0,
		.runtime = runtime,
	};
}

/* The rows are those of one address. The first stack that has names for it gives them to all. */
static struct frame *link_address(struct snapshot *snapshot, struct modules *modules,
				  const struct stack_frame_row *rows, size_t count)
{
	struct frame named = frame_of_row(modules, rows);
	struct frame *first = cli_must(frame_intern(
		snapshot, named.module ?
				  (struct frame){ .module = named.module, .offset = named.offset } :
				  named));
	struct frame *frame = first;
	uint32_t index = first->index;

	if (!named.module || first->function || first->file || first->inlined_into)
		return first;
	for (size_t i = 0; i < count; i++, frame = frame->inlined_into) {
		*frame = frame_of_row(modules, &rows[i]);
		frame->module = named.module;
		frame->index = index;
		if (i + 1 < count)
			frame->inlined_into =
				cli_must(arena_array(&snapshot->arena, 1, sizeof(*frame)));
	}
	return first;
}

/*
 * Returns a frame for each address, and leaves in its place in the table a row with its stack_id.
 */
static struct frame **link_addresses(struct snapshot *snapshot, struct modules *modules)
{
	struct table *table = &snapshot->tables[TABLE_STACK_FRAMES];
	struct stack_frame_row *rows = table->rows;
	size_t count = table->count;
	struct frame **frames = cli_must(arena_array(&snapshot->arena, count, sizeof(void *)));

	table->count = 0;
	for (size_t first = 0, last = 0; last < count; last++) {
		if (rows[last].inlined == 1 && last + 1 < count &&
		    rows[last + 1].stack_id == rows[last].stack_id)
			continue;
		frames[table->count] =
			link_address(snapshot, modules, &rows[first], last + 1 - first);
		rows[table->count++].stack_id = rows[last].stack_id;
		first = last + 1;
	}
	return frames;
}

/* Frames of a stack that the dump does not list are passed over. */
static void link_stacks(struct snapshot *snapshot, struct frame **frames)
{
	const struct stack_frame_row *rows = snapshot->tables[TABLE_STACK_FRAMES].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_STACK_FRAMES].count; i++) {
		struct call_stack *stack = stack_find(snapshot, rows[i].stack_id);

		if (stack && !stack->depth++)
			stack->frames = &frames[i];
	}
}

const json_t *dump_shared_frame_rows(const json_t *shared)
{
	json_t *rows = json_object_get(shared, "frames"), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		json_object_set(row, "stack_id", json_object_get(row, "frame_id"));
	return rows;
}

/* Each list has a stack's id, and then those of its frames, which run from 0 without a gap. */
static bool link_shared_stacks(struct snapshot *snapshot, const json_t *lists,
			       struct frame **frames, struct writer *why)
{
	const struct table *table = &snapshot->tables[TABLE_STACK_FRAMES];
	const struct stack_frame_row *rows = table->rows;

	for (size_t i = 0; i < json_array_size(lists); i++) {
		const json_t *list = json_array_get(lists, i);
		size_t length = json_array_size(list);
		struct call_stack *stack =
			stack_find(snapshot, json_integer_value(json_array_get(list, 0)));

		if (!stack || length < 2)
			continue;
		stack->frames = cli_must(arena_array(&snapshot->arena, length, sizeof(void *)));
		for (stack->depth = 0; stack->depth + 1 < length; stack->depth++) {
			const json_t *value = json_array_get(list, stack->depth + 1);
			json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;

			if ((size_t)id >= table->count || rows[id].stack_id != id) {
				writer_format(why, "stack %ld has a frame that shared_frames lacks",
					      stack->id);
				return false;
			}
			stack->frames[stack->depth] = frames[id];
		}
	}
	return true;
}

/* The heap and each kind of mapping have an "(other)", whose id is 0. */
static bool has_repeated_id(const struct snapshot *snapshot, struct writer *why)
{
	for (size_t i = 0; i < stack_count(snapshot); i++) {
		const struct call_stack *stack = stack_at(snapshot, i);
		const struct call_stack *found = stack_find(snapshot, stack->id);
		enum table_id table = stack_table(snapshot, stack);
		bool is_twice = table == stack_table(snapshot, found) && table != TABLE_MAPPINGS;

		if (found != stack && (stack->id || is_twice)) {
			writer_format(why, "%s has the stack_id %ld%s", table_specs[table].name,
				      stack->id,
				      is_twice ? " twice" : ", which another row has too");
			return true;
		}
	}
	return false;
}

static bool lacks_offset(const struct table *frames, struct writer *why)
{
	const struct stack_frame_row *rows = frames->rows;

	for (size_t i = 0; i < frames->count; i++) {
		if (rows[i].offset == FIGURE_NULL && runtime_of(&rows[i]) != RUNTIME_PYTHON) {
			writer_format(why, "in row %zu of memory_stack_frames, offset is missing",
				      i + 1);
			return true;
		}
	}
	return false;
}

bool dump_link_stacks(struct snapshot *snapshot, const json_t *shared, struct writer *why)
{
	static const enum table_id sorted[] = { TABLE_STACKS, TABLE_OBJECTS, TABLE_MAPPINGS };
	struct table *frames = &snapshot->tables[TABLE_STACK_FRAMES];

	for (size_t i = 0; i < ARRAY_LENGTH(sorted); i++)
		array_sort(snapshot->tables[sorted[i]].rows, snapshot->tables[sorted[i]].count,
			   table_specs[sorted[i]].row_bytes, compare_stacks);
	if (lacks_offset(frames, why) || has_repeated_id(snapshot, why))
		return false;
	array_sort(frames->rows, frames->count, sizeof(struct stack_frame_row), compare_frames);
	struct modules modules = { .indices = cli_must(json_object()),
				   .key = writer_growing(&snapshot->arena) };

	list_modules(snapshot, &modules);
	struct frame **linked = link_addresses(snapshot, &modules);
	bool is_whole =
		link_shared_stacks(snapshot, json_object_get(shared, "stacks"), linked, why);

	if (!shared)
		link_stacks(snapshot, linked);
	*frames = (struct table){ 0 };
	json_decref(modules.indices);
	return is_whole;
}
