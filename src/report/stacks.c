#include "report/stacks.h"

#include "base/compiler.h"
#include "base/texts.h"
#include "report/tables.h"
#include "report/user_frame.h"

const char *const runtime_names[RUNTIMES] = { "native", "python", "jit" };

static const enum table_id stack_tables[] = { TABLE_STACKS, TABLE_OBJECTS, TABLE_MAPPINGS };

struct frame_slot {
	uint32_t hash;
	uint32_t number; /* the frame's index plus one; 0 in an empty slot */
};

static uint32_t hash_of(const struct frame *frame)
{
	uint64_t hash = frame->offset + (uintptr_t)frame->module;

	if (frame->runtime == RUNTIME_PYTHON) {
		hash += (uint64_t)frame->line;
		for (const char *at = frame->function; at && *at; at++)
			hash = hash * 31 + (unsigned char)*at;
	}
	return (uint32_t)(hash * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static bool is_same_frame(const struct frame *a, const struct frame *b)
{
	return a->module == b->module && a->offset == b->offset &&
	       (a->module || (a->line == b->line && is_same_text(a->function, b->function) &&
			      is_same_text(a->file, b->file)));
}

/* The slot that has the frame, or else the empty one where it belongs. */
static struct frame_slot *slot_of(const struct frame_set *set, uint32_t hash,
				  const struct frame *frame)
{
	for (size_t at = hash;; at++) {
		struct frame_slot *slot = &set->slots[at & (2 * set->capacity - 1)];

		if (!slot->number || (frame && slot->hash == hash &&
				      is_same_frame(set->list[slot->number - 1], frame)))
			return slot;
	}
}

static bool grow(struct frame_set *set, struct arena *arena)
{
	struct frame_set larger = *set;

	larger.capacity = set->capacity ? 4 * set->capacity : 64;
	larger.list = arena_array(arena, larger.capacity, sizeof(void *));
	larger.slots = arena_array(arena, 2 * larger.capacity, sizeof(*larger.slots));
	if (!larger.list || !larger.slots)
		return false;
	for (size_t i = 0; i < set->count; i++)
		larger.list[i] = set->list[i];
	for (size_t i = 0; i < 2 * set->capacity; i++)
		if (set->slots[i].number)
			*slot_of(&larger, set->slots[i].hash, NULL) = set->slots[i];
	*set = larger;
	return true;
}

struct frame *frame_intern(struct snapshot *snapshot, struct frame key)
{
	struct frame_set *set = &snapshot->frames;
	uint32_t hash = hash_of(&key);

	if (set->count == set->capacity && !grow(set, &snapshot->arena))
		return NULL;
	struct frame_slot *slot = slot_of(set, hash, &key);

	if (slot->number)
		return set->list[slot->number - 1];
	struct frame *frame = arena_array(&snapshot->arena, 1, sizeof(*frame));

	if (!frame)
		return NULL;
	*frame = key;
	frame->index = (uint32_t)set->count;
	if (!key.module && key.runtime == RUNTIME_NATIVE && key.offset)
		frame->runtime = RUNTIME_JIT;
	set->list[set->count++] = frame;
	*slot = (struct frame_slot){ hash, (uint32_t)set->count };
	return frame;
}

const struct frame *frame_named(const struct snapshot *snapshot, const struct frame *frame)
{
	if (frame->is_searched || frame->runtime == RUNTIME_PYTHON || !snapshot->frames.find_names)
		return frame;
	struct frame *first = snapshot->frames.list[frame->index];

	snapshot->frames.find_names((struct snapshot *)snapshot, first);
	for (; first; first = first->inlined_into) {
		first->is_searched = true;
		first->role = ROLE_UNDECIDED;
	}
	return frame;
}

enum frame_role frame_role(const struct snapshot *snapshot, const struct frame *frame)
{
	/* Names would add nothing to what the module says, and its debug file is slow to read. */
	if (frame->role != ROLE_LIBRARY && (frame->role || !module_is_library(frame->module)))
		frame_named(snapshot, frame);
	if (!frame->role)
		((struct frame *)frame)->role = frame_role_of(frame);
	return frame->role;
}

size_t stack_count(const struct snapshot *snapshot)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(stack_tables); i++)
		count += snapshot->tables[stack_tables[i]].count;
	return count;
}

struct call_stack *stack_at(const struct snapshot *snapshot, size_t index)
{
	size_t i = 0;

	for (;
	     i + 1 < ARRAY_LENGTH(stack_tables) && index >= snapshot->tables[stack_tables[i]].count;
	     i++)
		index -= snapshot->tables[stack_tables[i]].count;
	return table_row(snapshot, stack_tables[i], index);
}

struct call_stack *stack_find(const struct snapshot *snapshot, int64_t id)
{
	for (size_t i = 0; i < ARRAY_LENGTH(stack_tables); i++) {
		for (size_t low = 0, high = snapshot->tables[stack_tables[i]].count; low < high;) {
			size_t middle = low + (high - low) / 2;
			struct call_stack *stack = table_row(snapshot, stack_tables[i], middle);

			if (stack->id == id)
				return stack;
			if (stack->id < id)
				low = middle + 1;
			else
				high = middle;
		}
	}
	return NULL;
}

enum table_id stack_table(const struct snapshot *snapshot, const struct call_stack *stack)
{
	for (size_t i = 0; i < ARRAY_LENGTH(stack_tables); i++) {
		const struct table *table = &snapshot->tables[stack_tables[i]];

		if ((uintptr_t)stack - (uintptr_t)table->rows <
		    table->count * table_specs[stack_tables[i]].row_bytes)
			return stack_tables[i];
	}
	return TABLE_STACKS;
}

bool frame_walk_next(struct frame_walk *walk)
{
	if (walk->frame && walk->frame->inlined_into) {
		walk->frame = walk->frame->inlined_into;
		return true;
	}
	walk->depth += walk->frame != NULL;
	walk->frame = walk->depth < walk->stack->depth ?
			      frame_named(walk->snapshot, walk->stack->frames[walk->depth]) :
			      NULL;
	return walk->frame;
}

struct stack_frame_row frame_row(const struct frame *frame, int64_t stack_id, int64_t depth)
{
	return (struct stack_frame_row){
		.stack_id = stack_id,
		.depth = depth,
		.module = frame->module ? frame->module->module : NULL,
		.build_id = frame->module ? frame->module->build_id : NULL,
		.offset = frame->runtime == RUNTIME_PYTHON ? FIGURE_NULL : (int64_t)frame->offset,
		.function = frame->function,
		.file = frame->file,
		.line = frame->line ? frame->line : FIGURE_NULL,
		.inlined = frame->inlined_into != NULL,
		.runtime = runtime_names[frame->runtime],
	};
}

static const struct call_stack *next_by_id(const struct snapshot *snapshot, size_t *next)
{
	const struct call_stack *lowest = NULL;
	size_t from = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(stack_tables); i++) {
		if (next[i] == snapshot->tables[stack_tables[i]].count)
			continue;
		const struct call_stack *stack = table_row(snapshot, stack_tables[i], next[i]);

		if (!lowest || stack->id < lowest->id) {
			lowest = stack;
			from = i;
		}
	}
	next[from] += lowest != NULL;
	return lowest;
}

bool frame_rows_next(const struct snapshot *snapshot, struct frame_rows *rows)
{
	int64_t depth = rows->row.depth + 1;

	for (; !rows->walk.stack || !frame_walk_next(&rows->walk); depth = 0) {
		rows->walk = frame_walk_of(snapshot, next_by_id(snapshot, rows->next));
		if (!rows->walk.stack)
			return false;
	}
	rows->row = frame_row(rows->walk.frame, rows->walk.stack->id, depth);
	return true;
}
