#include "cli/page/stacks.h"

#include <string.h>

#include "base/escape.h"
#include "cli/common/array.h"
#include "cli/page/flame.h"
#include "cli/symbols/stack_names.h"
#include "cli/trend/trend.h"
#include "report/stack_text.h"
#include "report/tables.h"
#include "report/user_frame.h"

enum { FLAME_BYTES = 300000, QUOTED_FRAMES = 4, LABEL_BYTES = 400 };

struct label {
	char label[LABEL_BYTES]; /* function file:line */
};

/* Innermost first, from the one that the stack is charged to. Free the list. */
struct frames {
	struct label *list;
	size_t count;
};

static struct label label_of(const struct frame *frame)
{
	struct label label;
	struct writer out = writer_fixed(label.label, sizeof(label.label));

	stack_text_frame(&out, frame);
	return label;
}

static struct frames frames_of(const struct snapshot *snapshot, const struct call_stack *stack)
{
	struct frames frames = { 0 };

	for (struct frame_walk walk = frame_walk_from_charged(snapshot, stack);
	     frame_walk_next(&walk);) {
		frames.list = array_grow(frames.list, frames.count, sizeof(*frames.list));
		frames.list[frames.count++] = label_of(walk.frame);
	}
	return frames;
}

/* A label may have been cut in the middle of a character. */
static json_t *label_to_json(const char *label)
{
	char text[4 * LABEL_BYTES];
	struct writer out = writer_fixed(text, sizeof(text));

	escape_utf8(&out, label, LABEL_BYTES);
	return json_string(text);
}

static int64_t or_zero(int64_t figure)
{
	return figure > 0 ? figure : 0;
}

static json_t *stack_to_json(const struct snapshot *snapshot, const struct stack_row *row)
{
	struct shown_frames shown = stack_shown(snapshot, &row->stack, QUOTED_FRAMES);
	const struct frame *outermost = stack_thread_function(snapshot, &row->stack);
	json_t *labels = cli_must(json_array());
	json_t *thread = outermost ? label_to_json(label_of(outermost).label) : json_null();

	for (size_t i = shown.charged; i < shown.count; i++)
		json_array_append_new(labels, label_to_json(label_of(shown.list[i]).label));
	return cli_must(json_pack("{ss? so so sI sI}", "pool", row->stack.pool, "thread", thread,
				  "frames", labels, "bytes",
				  (json_int_t)or_zero(row->current_bytes), "error_bytes",
				  (json_int_t)or_zero(row->current_bytes_error)));
}

json_t *stack_of_series(const struct snapshot *snapshot, const struct history_row *epoch)
{
	const struct table *table = &snapshot->tables[TABLE_MAPPINGS];
	const struct mapping_row *mappings = table->rows;

	if (epoch->scope == SERIES_STACK) {
		const struct stack_row *row = (const void *)stack_find(snapshot, epoch->stack_id);

		return row && row->stack.depth ? stack_to_json(snapshot, row) : NULL;
	}
	for (size_t i = 0; epoch->scope == SERIES_MAPPING && i < table->count; i++)
		if (mappings[i].stack.id == epoch->stack_id && mappings[i].stack.depth)
			return stack_to_json(
				snapshot,
				&(struct stack_row){ .stack = mappings[i].stack,
						     .current_bytes = mappings[i].mapped_bytes });
	return NULL;
}

struct ranked {
	const struct call_stack *row; /* with which a row of either table begins */
	int64_t bytes;
};

static int larger_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes) : ORDER(a->row, b->row);
}

/* The stacks whose figure at that offset is above zero. The list ends with a zeroed item. */
static struct ranked *rank(const struct snapshot *snapshot, enum table_id id, size_t figure)
{
	const struct table *table = &snapshot->tables[id];
	struct ranked *list = cli_must(calloc(table->count + 1, sizeof(*list)));
	size_t count = 0;

	for (size_t i = 0; i < table->count; i++) {
		const void *row = table_row(snapshot, id, i);
		int64_t bytes;

		memcpy(&bytes, (const char *)row + figure, sizeof(bytes));
		if (bytes > 0)
			list[count++] = (struct ranked){ row, bytes };
	}
	array_sort(list, count, sizeof(*list), larger_first);
	return list;
}

static json_t *flame_of(const struct snapshot *snapshot, enum table_id id, size_t figure)
{
	struct flame flame = flame_begin(FLAME_BYTES);
	struct ranked *list = rank(snapshot, id, figure);

	for (const struct ranked *one = list; one->row; one++) {
		if (flame_is_full(&flame) || !one->row->depth) {
			flame.omitted_bytes += (uint64_t)one->bytes;
			continue;
		}
		struct frames frames = frames_of(snapshot, one->row);

		flame_add_stack(&flame, one->bytes);
		while (frames.count--)
			flame_add_frame(&flame, frames.list[frames.count].label);
		free(frames.list);
	}
	free(list);
	return flame_finish(&flame);
}

/* The pool whose stacks held the most at the peak, and the largest of those. */
static json_t *peak_holder_of(const struct snapshot *snapshot)
{
	struct ranked *list =
		rank(snapshot, TABLE_STACKS, offsetof(struct stack_row, bytes_at_peak));
	json_t *sums = cli_must(json_object()), *holder = json_null();
	const char *pool = NULL;
	double most = 0;

	for (const struct ranked *one = list; one->row; one++) {
		const char *name = one->row->pool;

		if (!name || !one->row->depth)
			continue;
		double sum = json_real_value(json_object_get(sums, name)) + (double)one->bytes;

		json_object_set_new(sums, name, json_real(sum));
		if (sum > most) {
			most = sum;
			pool = name;
		}
	}
	for (const struct ranked *one = list; pool && json_is_null(holder) && one->row; one++)
		if (one->row->depth && one->row->pool && !strcmp(one->row->pool, pool))
			holder = json_pack(
				"{ss sf sI so}", "pool", pool, "bytes", most, "stack_bytes",
				(json_int_t)one->bytes, "stack",
				stack_to_json(snapshot, (const struct stack_row *)one->row));
	json_decref(sums);
	free(list);
	return holder;
}

static json_t *heap_flame(const struct snapshot *snapshot, size_t figure)
{
	return flame_of(snapshot, TABLE_STACKS, figure);
}

json_t *stacks_to_json(const struct snapshot *snapshot)
{
	if (!snapshot->tables[TABLE_STACKS].count)
		return json_null();
	return cli_must(json_pack(
		"{s{so so so so} so}", "flames", "live",
		heap_flame(snapshot, offsetof(struct stack_row, current_bytes)), "peak",
		heap_flame(snapshot, offsetof(struct stack_row, bytes_at_peak)), "allocated",
		heap_flame(snapshot, offsetof(struct stack_row, bytes_alloc)), "inherited",
		heap_flame(snapshot, offsetof(struct stack_row, inherited_bytes)), "peak_holder",
		peak_holder_of(snapshot)));
}

json_t *mappings_to_json(const struct snapshot *snapshot)
{
	if (!snapshot->tables[TABLE_MAPPINGS].count)
		return json_null();
	return cli_must(json_pack(
		"{so so}", "mapped",
		flame_of(snapshot, TABLE_MAPPINGS, offsetof(struct mapping_row, mapped_bytes)),
		"resident",
		flame_of(snapshot, TABLE_MAPPINGS, offsetof(struct mapping_row, resident_bytes))));
}
