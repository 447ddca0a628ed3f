/* Divides the lost blocks among the stacks that allocated them. */
#include <math.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "report/charge.h"

/*
 * The lost blocks of one kind, type, pool, event and size. Their total is exact, and the samples
 * among them say which stacks it belongs to. The class of ANY_SIZE stands in for sizes that have no
 * sample.
 */
struct lost_class {
	enum leak_kind kind;
	const char *type;
	uint32_t origin;
	int64_t block_bytes;
	amount total, given;
	int64_t sample_count;
	double weight_bytes, given_weight_bytes;
	int64_t least_bytes, most_bytes; /* of its samples */
};

enum { ANY_SIZE = -1 };

/* The samples of one stack in one class. */
struct class_part {
	uint32_t class;
	int64_t stack_id;
	double weight_bytes, growth_weight_bytes;
};

struct division {
	struct heap *heap;
	struct lost_class *classes;
	struct class_part *parts;
	struct leak_row *rows;
	double *weights; /* of each row's samples */
	size_t class_count, part_count, row_count;
	struct numbering class_numbers, part_numbers, row_numbers;
};

static uint32_t class_of(struct division *division, struct lost_class key)
{
	uint32_t *number =
		numbering_find(&division->class_numbers,
			       (uintptr_t)key.type + ((uint64_t)key.kind << ADDRESS_BITS),
			       (uint64_t)key.block_bytes << ORIGIN_BITS | key.origin);

	if (!*number) {
		array_add(division->classes, division->class_count,
			  (struct lost_class){ key.kind, key.type, key.origin, key.block_bytes,
					       .least_bytes = INT64_MAX });
		*number = division->class_count;
	}
	return *number - 1;
}

static struct lost_class key_of(const struct heap *heap, uint32_t block)
{
	const struct shape *shape = heap_shape_of(heap, block);

	return (struct lost_class){ lost_kind_of(heap, block), shape->type,
				    heap->blocks[block].origin,
				    .block_bytes = (int64_t)shape->bytes };
}

static void add_sample(struct division *division, struct lost_class key, int64_t bytes,
		       const struct sampled_block *sample)
{
	uint32_t index = class_of(division, key);
	struct lost_class *class = &division->classes[index];
	uint32_t *number = numbering_find(&division->part_numbers, index, sample->stack_id);

	if (!*number) {
		array_add(division->parts, division->part_count,
			  (struct class_part){ index, .stack_id = sample->stack_id });
		*number = division->part_count;
	}
	division->parts[*number - 1].weight_bytes += sample->weight_bytes;
	division->parts[*number - 1].growth_weight_bytes +=
		sample->shares_growth ? sample->weight_bytes : 0;
	class->weight_bytes += sample->weight_bytes;
	class->sample_count++;
	class->least_bytes = bytes < class->least_bytes ? bytes : class->least_bytes;
	class->most_bytes = bytes > class->most_bytes ? bytes : class->most_bytes;
}

/* Only a stack that was seen to allocate several sizes can have made a size that has no sample. */
static void add_samples(struct division *division)
{
	const uint32_t several_shapes = UINT32_MAX;
	const struct heap *heap = division->heap;
	const struct sampled_block *end = heap->samples + heap->sample_count;
	struct numbering shapes = { 0 };

	for (const struct sampled_block *sample = heap->samples; sample < end; sample++) {
		uint32_t *shape = numbering_find(&shapes, sample->stack_id, 0);

		*shape = *shape && *shape != heap->blocks[sample->block].shape ?
				 several_shapes :
				 heap->blocks[sample->block].shape;
	}
	for (const struct sampled_block *sample = heap->samples; sample < end; sample++) {
		if (!heap_is_lost(heap, sample->block))
			continue;
		struct lost_class key = key_of(heap, sample->block);
		int64_t bytes = key.block_bytes;

		add_sample(division, key, bytes, sample);
		key.block_bytes = ANY_SIZE;
		if (*numbering_find(&shapes, sample->stack_id, 0) == several_shapes)
			add_sample(division, key, bytes, sample);
	}
	numbering_release(&shapes);
}

/* Returns the row's index. */
static size_t add_to_row(struct division *division, const struct lost_class *class,
			 int64_t stack_id, amount blocks)
{
	const struct origin *origin = &division->heap->origins[class->origin];
	uint32_t *number = numbering_find(
		&division->row_numbers,
		(uintptr_t) class->type + ((uint64_t) class->kind << ADDRESS_BITS),
		(uint64_t)(stack_id == FIGURE_NULL ? -1 : stack_id) << ORIGIN_BITS | class->origin);

	if (!*number) {
		division->rows =
			array_grow(division->rows, division->row_count, sizeof(struct leak_row));
		division->weights =
			array_grow(division->weights, division->row_count, sizeof(double));
		division->weights[division->row_count] = 0;
		division->rows[division->row_count++] =
			(struct leak_row){ class->kind,
					   stack_id,
					   origin->pool,
					   origin->event_name,
					   class->type,
					   .line = FIGURE_NULL,
					   .block_bytes = class->block_bytes };
		*number = division->row_count;
	}
	struct leak_row *row = &division->rows[*number - 1];

	row->count += blocks[COUNT];
	row->bytes += blocks[BYTES];
	row->estimated |=
		class->block_bytes == ANY_SIZE || class->sample_count < class->total[COUNT];
	if (row->block_bytes != class->block_bytes || row->block_bytes == ANY_SIZE)
		row->block_bytes = FIGURE_NULL;
	return *number - 1;
}

static void place_unsampled(struct division *division, size_t index)
{
	struct lost_class class = division->classes[index], key = class;

	key.block_bytes = ANY_SIZE;
	uint32_t stand_in = class_of(division, key);
	struct lost_class *any = &division->classes[stand_in];

	if (class.block_bytes >= any->least_bytes / 2 && class.block_bytes <= 2 * any->most_bytes)
		any->total += class.total;
	else
		add_to_row(division, &class, FIGURE_NULL, class.total);
}

/* It rounds running sums, so that the parts of a class add up to its total. */
static void give_part(struct division *division, const struct class_part *part)
{
	struct lost_class *class = &division->classes[part->class];

	if (!class->total[COUNT])
		return;
	class->given_weight_bytes += part->weight_bytes;
	int64_t count = llround((double)class->total[COUNT] * class->given_weight_bytes /
				class->weight_bytes);
	amount given = { count,
			 (int64_t)((__int128)class->total[BYTES] * count / class->total[COUNT]) };

	if (count == class->given[COUNT])
		return;
	size_t row = add_to_row(division, class, part->stack_id, given - class->given);

	class->given = given;
	if (class->block_bytes != ANY_SIZE)
		division->weights[row] += part->growth_weight_bytes;
}

static int compare_rows(const void *left, const void *right)
{
	const struct leak_row *a = left, *b = right;

	return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes) : ORDER(a->stack_id, b->stack_id);
}

static void make_table(struct division *division)
{
	struct snapshot *snapshot = division->heap->snapshot;
	struct leak_row *rows =
		cli_must(arena_array(&snapshot->arena, division->row_count, sizeof(*rows)));

	for (size_t i = 0; i < division->row_count; i++) {
		struct call_stack *stack = stack_find(snapshot, division->rows[i].stack_id);

		rows[i] = division->rows[i];
		rows[i].trend = growth_of(
			division->heap,
			&(struct stack_share){ stack, .value = (int64_t)division->weights[i] },
			!!stack, &rows[i].growth_bytes_per_second);
		if (!stack) {
			rows[i].stack_id = FIGURE_NULL;
			continue;
		}
		stack_charge(snapshot, stack);
		rows[i].function = stack->function;
		rows[i].file = stack->file;
		rows[i].line = stack->line;
	}
	array_sort(rows, division->row_count, sizeof(*rows), compare_rows);
	snapshot->tables[TABLE_LEAKS] = (struct table){ rows, division->row_count };
}

void leaks_fill_table(struct heap *heap)
{
	struct division division = { .heap = heap };

	for (uint32_t block = 0; block < heap->block_count; block++) {
		if (!heap_is_lost(heap, block))
			continue;
		uint32_t class = class_of(&division, key_of(heap, block));

		division.classes[class].total += heap_amount_of(heap, block);
	}
	add_samples(&division);
	for (size_t i = 0, count = division.class_count; i < count; i++)
		if (!division.classes[i].sample_count)
			place_unsampled(&division, i);
	for (size_t i = 0; i < division.part_count; i++)
		give_part(&division, &division.parts[i]);
	make_table(&division);
	numbering_release(&division.class_numbers);
	numbering_release(&division.part_numbers);
	numbering_release(&division.row_numbers);
	free(division.classes);
	free(division.parts);
	free(division.rows);
	free(division.weights);
}
