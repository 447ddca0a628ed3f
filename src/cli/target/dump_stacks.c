#include "cli/target/dump_stacks.h"

#include <jansson.h>
#include <string.h>

#include "cli/common/array.h"
#include "cli/common/stack_list.h"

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
	writer_format(&modules->key, "%s %s", build_id ? build_id : "", path);
	return modules->key.text;
}

static void add_module(struct modules *modules, struct module_row row, bool wins_over_others)
{
	const char *key = key_of(modules, row.module, row.build_id);
	bool is_ambiguous = !wins_over_others && json_object_get(modules->indices, key);

	json_object_set_new_nocheck(
		modules->indices, key,
		json_integer(is_ambiguous ? AMBIGUOUS : (json_int_t)modules->count));
	modules->rows = array_grow(modules->rows, modules->count, sizeof(row));
	modules->rows[modules->count++] = row;
}

/*
 * A frame does not say which of two builds without a build id it is in. It then gets a module with
 * no size and time, which no file matches.
 */
static int64_t index_of(struct modules *modules, const struct stack_frame_row *frame)
{
	if (!frame->module)
		return NO_MODULE;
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

/* Frames of a stack that the dump does not list are passed over. */
static void link_frames(struct snapshot *snapshot, struct stack_list list, struct modules *modules)
{
	const struct stack_frame_row *frames = snapshot->tables[TABLE_STACK_FRAMES].rows;
	size_t frame_count = snapshot->tables[TABLE_STACK_FRAMES].count, at = 0;
	struct code_address *next =
		cli_must(arena_array(&snapshot->arena, frame_count + 1, sizeof(*next)));

	for (size_t i = 0; i < list.count; i++) {
		struct call_stack *stack = list.stacks[i];

		stack->addresses = next;
		for (; at < frame_count && frames[at].stack_id <= stack->id; at++)
			if (frames[at].stack_id == stack->id && frames[at].inlined != 1)
				*next++ = (struct code_address){ index_of(modules, &frames[at]),
								 (uint64_t)frames[at].offset };
		stack->depth = next - stack->addresses;
	}
}

/* The heap and each kind of mapping have an "(other)", whose id is 0. */
static bool has_repeated_id(const struct snapshot *snapshot, struct stack_list list,
			    struct writer *why)
{
	const struct table *heap = &snapshot->tables[TABLE_STACKS];
	const struct stack_row *rows = heap->rows;

	for (size_t i = 1; i < heap->count; i++) {
		if (rows[i].stack.id == rows[i - 1].stack.id) {
			writer_format(why, "memory_stacks has the stack_id %ld twice",
				      rows[i].stack.id);
			return true;
		}
	}
	for (size_t i = 1; i < list.count; i++) {
		if (list.stacks[i]->id && list.stacks[i]->id == list.stacks[i - 1]->id) {
			writer_format(
				why,
				"memory_mappings has the stack_id %ld, which another row has too",
				list.stacks[i]->id);
			return true;
		}
	}
	return false;
}

bool dump_link_stacks(struct snapshot *snapshot, struct writer *why)
{
	struct table *stacks = &snapshot->tables[TABLE_STACKS];
	struct table *mappings = &snapshot->tables[TABLE_MAPPINGS];
	struct table *frames = &snapshot->tables[TABLE_STACK_FRAMES];
	struct table *listed = &snapshot->tables[TABLE_MODULES];

	array_sort(stacks->rows, stacks->count, sizeof(struct stack_row), compare_stacks);
	array_sort(mappings->rows, mappings->count, sizeof(struct mapping_row), compare_stacks);
	array_sort(frames->rows, frames->count, sizeof(struct stack_frame_row), compare_frames);
	struct stack_list list = stack_list_of(snapshot);

	if (has_repeated_id(snapshot, list, why)) {
		free(list.stacks);
		return false;
	}
	struct modules modules = { .indices = cli_must(json_object()),
				   .key = writer_growing(&snapshot->arena) };

	for (size_t i = 0; i < listed->count; i++) {
		struct module_row row = ((struct module_row *)listed->rows)[i];

		add_module(&modules, row, row.file_bytes == FIGURE_NULL);
	}
	link_frames(snapshot, list, &modules);
	free(list.stacks);
	if (modules.count > listed->count) {
		size_t bytes = modules.count * sizeof(*modules.rows);

		listed->rows = memcpy(cli_must(arena_array(&snapshot->arena, 1, bytes)),
				      modules.rows, bytes);
		listed->count = modules.count;
	}
	free(modules.rows);
	json_decref(modules.indices);
	return true;
}
