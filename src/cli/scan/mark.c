/*
 * Marks what the roots reach, and gives each block to one holder: that of its cheapest path.
 *
 * Strict dominators would not do, because the bytes that a block never wrote still have pointers
 * from its predecessor, and one such pointer would make a whole container shared. So links have
 * costs, which say how unlikely it is that a link is the one that owns its target. Links among
 * the nodes of one list or tree cost nothing, so such a structure stays together.
 */
#include "cli/common/array.h"
#include "cli/scan/heap.h"

enum {
	/* A container has several pointers to its nodes, and a cursor has one. */
	COST_OF_SEVERAL = 1,
	COST_OF_ONE = 2,
	COST_OF_CURSOR = 6,

	/* These are added. A stale pointer is in a word where few alike blocks have one. */
	COST_OF_RARE_WORD = 10,
	COST_OF_INTERIOR = 1,
	COST_OF_FAR_INSIDE = 12,
	/* A stack mostly borrows what something else owns. */
	COST_OF_STACK = 7,
	COST_OF_MAPPING = 3,

	/* More than any one link costs, so that costs can be kept modulo this. */
	QUEUES = 32,
	SETTLED = UINT8_MAX,
	ENOUGH_BLOCKS = 16,
	STRAY_PART = 16,
};

struct marking {
	struct heap *heap;
	uint8_t *costs;
	unsigned current;
	struct queue {
		uint32_t *blocks;
		size_t count;
	} queues[QUEUES];
	size_t waiting;
	struct numbering entries; /* how many links lead from one shape into another's structures */
};

static bool is_structure(const struct shape *shape)
{
	return shape->inner_links && shape->inner_links >= shape->count / 8;
}

static bool is_rare(const struct shape *shape, uint16_t place)
{
	unsigned word = place & LAST_PLACE;

	return (uint64_t)word * WORD_BYTES >= shape->bytes ||
	       (shape->count >= ENOUGH_BLOCKS && shape->links_by_word && word < COUNTED_WORDS &&
		shape->links_by_word[word] < shape->count / 8);
}

static unsigned cost_of_entry(const struct shape *target, uint16_t place, bool has_neighbour)
{
	unsigned cost = has_neighbour	     ? COST_OF_SEVERAL :
			is_structure(target) ? COST_OF_CURSOR :
					       COST_OF_ONE;

	if (place & LINK_IS_FAR_INSIDE)
		return cost + COST_OF_FAR_INSIDE;
	return place & LINK_IS_INTERIOR ? cost + COST_OF_INTERIOR : cost;
}

static bool is_within_structure(const struct heap *heap, uint32_t block, uint32_t link)
{
	return heap->blocks[heap->targets[link]].shape == heap->blocks[block].shape &&
	       !is_rare(heap_shape_of(heap, block), heap->places[link]);
}

/* A C struct may have a string's first three words, and then a link to the next of its kind. */
static bool is_unused(const struct heap *heap, uint32_t block, uint32_t link)
{
	return heap->places[link] & LINK_IS_IN_STRING &&
	       heap->blocks[heap->targets[link]].shape != heap->blocks[block].shape;
}

/* Returns NULL for a link that enters no structure. */
static uint32_t *entries_like(struct marking *marking, uint32_t block, uint32_t link)
{
	const struct heap *heap = marking->heap;
	uint32_t from = heap->blocks[block].shape, to = heap->blocks[heap->targets[link]].shape;

	return from != to && is_structure(&heap->shapes[to]) ?
		       numbering_find(&marking->entries, from, to) :
		       NULL;
}

/* The unused end of an array may have pointers of a kind that few of its words have. */
static unsigned cost_of_link(struct marking *marking, uint32_t block, uint32_t link)
{
	const struct heap *heap = marking->heap;
	const uint32_t *entries = entries_like(marking, block, link);
	bool is_stray = entries && *entries < heap_shape_of(heap, block)->links / STRAY_PART;
	const struct block *blocks = heap->blocks;
	uint32_t shape = blocks[heap->targets[link]].shape;
	bool has_neighbour = (link > blocks[block].first_link &&
			      blocks[heap->targets[link - 1]].shape == shape) ||
			     (link + 1 < blocks[block + 1].first_link &&
			      blocks[heap->targets[link + 1]].shape == shape);

	return cost_of_entry(&heap->shapes[shape], heap->places[link], has_neighbour) +
	       (is_stray || is_rare(heap_shape_of(heap, block), heap->places[link]) ?
			COST_OF_RARE_WORD :
			0);
}

static bool is_like(const struct heap *heap, const struct root_link *link, size_t other)
{
	return other < heap->root_link_count && heap->root_links[other].root == link->root &&
	       heap->blocks[heap->root_links[other].target].shape ==
		       heap->blocks[link->target].shape;
}

static unsigned cost_of_root_link(const struct heap *heap, size_t index)
{
	const struct root_link *link = &heap->root_links[index];
	enum holder_kind kind = heap->roots[link->root].kind;
	unsigned cost =
		cost_of_entry(heap_shape_of(heap, link->target), link->place,
			      is_like(heap, link, index - 1) || is_like(heap, link, index + 1));

	if (kind == HOLDER_STACK)
		return cost + COST_OF_STACK;
	return kind == HOLDER_GLOBAL || kind == HOLDER_THREAD_LOCAL ? cost : cost + COST_OF_MAPPING;
}

static void offer(struct marking *marking, uint32_t target, unsigned cost, uint32_t owner,
		  uint32_t parent, uint16_t place)
{
	struct heap *heap = marking->heap;
	unsigned known = (marking->costs[target] - marking->current) % QUEUES;

	if (heap->owners[target] != UNREACHED && known <= cost) {
		if (known == cost && heap->owners[target] != owner)
			heap->owners[target] = roots_share(heap, heap->owners[target], owner);
		return;
	}
	struct queue *queue = &marking->queues[(marking->current + cost) % QUEUES];

	heap->owners[target] = owner;
	heap->parents[target] = parent;
	heap->entries[target] = place;
	marking->costs[target] = (marking->current + cost) % QUEUES;
	array_add(queue->blocks, queue->count, target);
	marking->waiting++;
}

/* The blocks of a list lie anywhere, and each step needs the result of the one before. */
static ALWAYS_INLINE void prefetch_ahead(const struct heap *heap, const uint32_t *list, size_t at,
					 size_t count)
{
	const size_t step = 8;

	if (at + 3 * step >= count)
		return;
	uint32_t link = heap->blocks[list[at + 2 * step]].first_link;

	__builtin_prefetch(&heap->blocks[list[at + 3 * step]]);
	__builtin_prefetch(&heap->owners[list[at + 3 * step]]);
	__builtin_prefetch(&heap->targets[link]);
	__builtin_prefetch(&heap->places[link]);
}

/* Settles the block with the rest of its structure. Returns who holds that. */
static uint32_t settle_structure(struct marking *marking, uint32_t first)
{
	struct heap *heap = marking->heap;
	uint32_t owner = heap->owners[first], next = heap->held_count;

	marking->costs[first] = SETTLED;
	heap->order[heap->held_count++] = first;
	for (; next < heap->held_count && is_structure(heap_shape_of(heap, first)); next++) {
		uint32_t block = heap->order[next];

		each_link(heap, block, link) {
			uint32_t target = heap->targets[link];

			if (marking->costs[target] == SETTLED ||
			    !is_within_structure(heap, block, link))
				continue;
			if (heap->owners[target] != UNREACHED && heap->owners[target] != owner &&
			    marking->costs[target] == marking->current)
				owner = roots_share(heap, owner, heap->owners[target]);
			marking->costs[target] = SETTLED;
			heap->parents[target] = block;
			heap->entries[target] = heap->places[link];
			heap->order[heap->held_count++] = target;
		}
	}
	return owner;
}

static void settle(struct marking *marking, uint32_t first)
{
	struct heap *heap = marking->heap;
	uint32_t next = heap->held_count, owner = settle_structure(marking, first);

	for (; next < heap->held_count; next++) {
		uint32_t block = heap->order[next];

		prefetch_ahead(heap, heap->order, next, heap->held_count);
		heap->owners[block] = owner;
		each_link(heap, block, link)
			if (marking->costs[heap->targets[link]] != SETTLED &&
			    !is_unused(heap, block, link))
				offer(marking, heap->targets[link],
				      cost_of_link(marking, block, link), owner, block,
				      heap->places[link]);
	}
}

static void settle_waiting(struct marking *marking)
{
	const struct heap *heap = marking->heap;

	for (; marking->waiting; marking->current = (marking->current + 1) % QUEUES) {
		struct queue queue = marking->queues[marking->current];

		marking->queues[marking->current] = (struct queue){ 0 };
		marking->waiting -= queue.count;
		for (size_t i = 0; i < queue.count; i++) {
			prefetch_ahead(heap, queue.blocks, i, queue.count);
			if (marking->costs[queue.blocks[i]] != SETTLED)
				settle(marking, queue.blocks[i]);
		}
		free(queue.blocks);
	}
}

/*
 * The guess that a word is unused may be wrong. So it is believed only of a block that a lost block
 * points to as well, and which thus has a likelier owner. Returns whether any other was found.
 */
static bool offer_unused_links(struct marking *marking)
{
	struct heap *heap = marking->heap;
	bool *is_behind_lost = cli_must(calloc(heap->block_count + 1, sizeof(bool)));

	for (uint32_t block = 0; block < heap->block_count; block++)
		if (heap_is_lost(heap, block))
			each_link(heap, block, link)
				is_behind_lost[heap->targets[link]] |=
					!is_unused(heap, block, link);
	for (uint32_t block = 0; block < heap->block_count; block++)
		each_link(heap, block, link)
			if (heap->places[link] & LINK_IS_IN_STRING &&
			    marking->costs[block] == SETTLED &&
			    marking->costs[heap->targets[link]] != SETTLED &&
			    !is_behind_lost[heap->targets[link]])
				offer(marking, heap->targets[link],
				      cost_of_link(marking, block, link), heap->owners[block],
				      block, heap->places[link]);
	free(is_behind_lost);
	return marking->waiting;
}

static void offer_root_links(struct marking *marking, bool are_late)
{
	const struct heap *heap = marking->heap;

	for (size_t i = 0; i < heap->root_link_count; i++) {
		const struct root_link *link = &heap->root_links[i];

		if (link->is_late == are_late && marking->costs[link->target] != SETTLED)
			offer(marking, link->target, cost_of_root_link(heap, i), link->root,
			      NO_BLOCK, link->place);
	}
}

void mark_held(struct heap *heap)
{
	size_t count = heap->block_count + 1;
	struct marking marking = { .heap = heap,
				   .costs = cli_must(calloc(count, sizeof(uint8_t))) };

	heap->owners = cli_must(calloc(count, sizeof(*heap->owners)));
	heap->parents = cli_must(calloc(count, sizeof(*heap->parents)));
	heap->entries = cli_must(calloc(count, sizeof(*heap->entries)));
	heap->order = cli_must(calloc(count, sizeof(*heap->order)));
	for (uint32_t block = 0; block < heap->block_count; block++)
		each_link(heap, block, link)
			heap->shapes[heap->blocks[block].shape].inner_links +=
				heap->blocks[heap->targets[link]].shape ==
				heap->blocks[block].shape;
	for (uint32_t block = 0, *entries; block < heap->block_count; block++)
		each_link(heap, block, link)
			if ((entries = entries_like(&marking, block, link)))
				++*entries;
	offer_root_links(&marking, false);
	settle_waiting(&marking);
	offer_root_links(&marking, true);
	heap->needs_late_links = marking.waiting;
	do
		settle_waiting(&marking);
	while (offer_unused_links(&marking));
	numbering_release(&marking.entries);
	free(marking.costs);
}
