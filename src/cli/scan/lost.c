/* Sorts the blocks that no root reaches into the suppressed ones and the three kinds of leak. */
#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "report/stacks.h"

/* A lost block has no parent, so its `parents` names its strongly connected component. */
#define IN_COMPONENT (UINT32_C(1) << 31)

/* These are in the `entries` of the block that a component is named after. */
enum { HAS_SEVERAL_BLOCKS = 1, IS_POINTED_TO = 2 };

struct pile {
	uint32_t *items;
	size_t count, capacity;
};

static void push(struct pile *pile, uint32_t item)
{
	if (pile->count == pile->capacity) {
		pile->capacity = 2 * pile->capacity + 64;
		pile->items = cli_must(reallocarray(pile->items, pile->capacity, sizeof(item)));
	}
	pile->items[pile->count++] = item;
}

void lost_suppress_from(struct heap *heap, uint32_t first)
{
	struct pile pile = { 0 };

	heap->owners[first] = SUPPRESSED;
	for (push(&pile, first); pile.count;) {
		uint32_t block = pile.items[--pile.count];

		each_link(heap, block, link) {
			if (!heap_is_lost(heap, heap->targets[link]))
				continue;
			heap->owners[heap->targets[link]] = SUPPRESSED;
			push(&pile, heap->targets[link]);
		}
	}
	free(pile.items);
}

/* A block without a sample goes by the alike one with a sample that comes before it, or else after.
 */
static void suppress(struct heap *heap)
{
	struct numbering alike = { 0 };
	size_t next = 0;

	for (size_t i = heap->sample_count; i--;) {
		const struct block *block = &heap->blocks[heap->samples[i].block];

		if (heap_is_lost(heap, heap->samples[i].block))
			*numbering_find(&alike, block->shape, block->origin) = i + 1;
	}
	for (uint32_t i = 0; i < heap->block_count; i++) {
		const struct block *block = &heap->blocks[i];
		bool is_sampled = next < heap->sample_count && heap->samples[next].block == i;

		next += is_sampled;
		if (!heap_is_lost(heap, i))
			continue;
		uint32_t *sample = numbering_find(&alike, block->shape, block->origin);

		if (is_sampled)
			*sample = next;
		if (suppressions_excuse(heap->request->suppressions, heap->snapshot,
					*sample ? stack_find(heap->snapshot,
							     heap->samples[*sample - 1].stack_id) :
						  NULL))
			lost_suppress_from(heap, i);
	}
	numbering_release(&alike);
}

/* Gabow's path-based search. While a block is open, its `parents` is its position in `open`,
 * from 1. */
struct components {
	struct pile open, boundaries, path; /* the path has pairs of a block and its next link */
};

static void enter(struct heap *heap, struct components *search, uint32_t block)
{
	push(&search->open, block);
	heap->parents[block] = search->open.count;
	push(&search->boundaries, search->open.count);
	push(&search->path, block);
	push(&search->path, heap->blocks[block].first_link);
}

static void leave(struct heap *heap, struct components *search, uint32_t block)
{
	uint32_t position = heap->parents[block];

	search->path.count -= 2;
	if (search->boundaries.items[search->boundaries.count - 1] != position)
		return;
	search->boundaries.count--;
	heap->entries[block] = search->open.count > position ? HAS_SEVERAL_BLOCKS : 0;
	while (search->open.count >= position)
		heap->parents[search->open.items[--search->open.count]] = IN_COMPONENT | block;
}

static void find_components(struct heap *heap, struct components *search, uint32_t first)
{
	for (enter(heap, search, first); search->path.count;) {
		uint32_t *top = &search->path.items[search->path.count - 2];

		if (top[1] == heap->blocks[top[0] + 1].first_link) {
			leave(heap, search, top[0]);
			continue;
		}
		uint32_t target = heap->targets[top[1]++], position = heap->parents[target];

		if (!heap_is_lost(heap, target))
			continue;
		if (!position)
			enter(heap, search, target);
		while (position &&
		       search->boundaries.items[search->boundaries.count - 1] > position)
			search->boundaries.count--;
	}
}

void lost_find_kinds(struct heap *heap)
{
	struct components search = { 0 };

	if (heap->request->suppressions)
		suppress(heap);
	for (uint32_t block = 0; block < heap->block_count; block++)
		if (heap_is_lost(heap, block) && !heap->parents[block])
			find_components(heap, &search, block);
	for (uint32_t block = 0; block < heap->block_count; block++)
		each_link(heap, block, link)
			if (heap_is_lost(heap, block) && heap_is_lost(heap, heap->targets[link]) &&
			    heap->parents[heap->targets[link]] != heap->parents[block])
				heap->entries[heap->parents[heap->targets[link]] & ~IN_COMPONENT] |=
					IS_POINTED_TO;
	free(search.open.items);
	free(search.boundaries.items);
	free(search.path.items);
}

enum leak_kind lost_kind_of(const struct heap *heap, uint32_t block)
{
	uint16_t flags = heap->entries[heap->parents[block] & ~IN_COMPONENT];

	return flags & IS_POINTED_TO ? LEAK_INDIRECT : flags ? LEAK_CYCLE : LEAK_DIRECT;
}
