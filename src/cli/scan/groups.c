/* Folds the tree of held blocks into a small tree of groups, and gives those their types. */
#include <string.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/scan/heap.h"

enum {
	/* Past these, a block joins the group of its parent. */
	MAX_DEPTH = 12,
	MAX_GROUPS = 1 << 17,

	MOST_MEMBER_LINKS = 32,
	LARGEST_STRUCT_BYTES = 512,
};

struct grouping {
	struct heap *heap;
	struct numbering by_link, by_member;
};

/* How a block is held. */
struct entry {
	uint32_t parent; /* a group */
	uint16_t place;
	uint32_t shape;
	uint32_t alike; /* a group above it that has its shape, or 0 */
};

static bool is_same_text(const char *one, const char *other)
{
	return one && other && !strcmp(one, other);
}

/* Without a type, a block is taken for an array if it has many pointers, or several of one kind. */
static bool is_array(const struct heap *heap, uint32_t block)
{
	uint32_t first = heap->blocks[block].first_link;
	uint32_t count = heap->blocks[block + 1].first_link - first;

	if (count > MOST_MEMBER_LINKS || heap_shape_of(heap, block)->bytes > PAGE_BYTES)
		return true;
	for (uint32_t i = 1; i < count; i++)
		if (heap->blocks[heap->targets[first + i]].shape !=
		    heap->blocks[heap->targets[first]].shape)
			return false;
	return count > 2;
}

/* Structs are told apart by their size. Strings, buffers and arrays come in all sizes. */
static uint64_t class_of(const struct heap *heap, uint32_t number)
{
	const struct shape *shape = &heap->shapes[number];

	if (shape->type)
		return (uintptr_t)shape->type;
	return shape->links * 2 < shape->count	   ? 0 :
	       shape->bytes > LARGEST_STRUCT_BYTES ? 1 :
						     shape->bytes;
}

/*
 * The type, if it can say where the pointers of so many bytes are. A place tells only the first
 * words apart, which is enough for an array of pointers.
 */
static struct data_type usable_type(struct data_type type, uint64_t whole_bytes)
{
	uint64_t bytes = type_bytes(type);

	if (bytes == WORD_BYTES || (bytes > WORD_BYTES && whole_bytes / WORD_BYTES < LAST_PLACE))
		return type;
	return (struct data_type){ 0 };
}

/* Past the end of its declared type, a block is an array or else of some derived type. */
static bool is_described(const struct heap *heap, const struct group *group, uint64_t word)
{
	const struct shape *shape = &heap->shapes[group->shape];
	uint64_t bytes = type_bytes(group->type);

	if (!bytes || (word == LAST_PLACE && bytes != WORD_BYTES))
		return false;
	return word * WORD_BYTES < bytes ||
	       (!shape->type && (!group->is_node || group->is_buckets) &&
		shape->bytes % bytes == 0);
}

/* A group as the debug information of its parent's type describes it. */
static struct group describe(struct heap *heap, struct entry entry)
{
	const struct group *parent = &heap->groups[entry.parent];
	const struct shape *shape = &heap->shapes[entry.shape];
	struct arena *arena = &heap->image.arena;
	struct group group = { entry.parent, parent->depth + 1, entry.shape,
			       .type_name = shape->type };
	uint64_t word = entry.place & LAST_PLACE;

	if (!is_described(heap, parent, word))
		return group;
	struct pointer_member pointer = type_pointer_at(parent->type, word * WORD_BYTES, arena);
	const char *declared = type_name(pointer.target, arena);

	group.member = pointer.name;
	if (entry.place & LINK_IS_INTERIOR || type_bytes(pointer.target) > shape->bytes)
		return group;
	group.type = usable_type(pointer.target, shape->bytes);
	if (shape->type)
		return group;
	group.container = parent->is_node ? parent->container : type_name(pointer.container, arena);
	group.is_node = declared && declared[0] == '_' && group.container;
	group.type_name = declared;
	/* The library's own type for a node says nothing of what is in it. */
	if (group.is_node) {
		struct writer out = writer_growing(arena);

		group.is_buckets = strchr(declared, '*');
		writer_format(&out, "%s %s", group.container,
			      group.is_buckets ? "buckets" : "node");
		group.type_name = out.text;
	}
	return group;
}

/* A structure that leads back to a type above it goes on in the group of that type. */
static uint32_t find_recursion(const struct heap *heap, struct entry entry,
			       const struct group *group)
{
	const char *type = group->type_name;

	if (entry.alike && (!type || !heap->groups[entry.alike].type_name ||
			    is_same_text(type, heap->groups[entry.alike].type_name)))
		return entry.alike;
	for (uint32_t above = entry.parent; heap->groups[above].parent;
	     above = heap->groups[above].parent)
		if (is_same_text(type, heap->groups[above].type_name) && !strchr(type, '*'))
			return above;
	return 0;
}

static uint32_t make_group(struct grouping *grouping, struct entry entry)
{
	struct heap *heap = grouping->heap;
	struct group group = describe(heap, entry);
	uint32_t above = find_recursion(heap, entry, &group);

	if (above)
		return above;
	if (group.depth > MAX_DEPTH ||
	    (group.depth > 1 && heap->group_count > MAX_GROUPS + heap->root_count))
		return entry.parent;
	/* With a type, the elements of an array have one member and type, whatever their places. */
	uint64_t member =
		is_described(heap, &heap->groups[entry.parent], entry.place & LAST_PLACE) ?
			numbering_hash(group.member ? group.member : "") :
			entry.place & LAST_PLACE;
	uint32_t *number =
		numbering_find(&grouping->by_member, (uint64_t)entry.parent << 32 | member,
			       group.type_name ? (uint64_t)numbering_hash(group.type_name) << 32 :
						 class_of(heap, entry.shape));

	if (!*number) {
		heap->groups = array_grow(heap->groups, heap->group_count, sizeof(group));
		heap->groups[heap->group_count] = group;
		*number = heap->group_count++;
	}
	return *number;
}

static uint32_t group_of(struct grouping *grouping, uint32_t block)
{
	const struct heap *heap = grouping->heap;
	uint32_t parent = heap->parents[block];
	bool is_first = parent == NO_BLOCK || heap->owners[parent] != heap->owners[block];
	struct entry entry = { is_first ? heap->owners[block] : heap->parents[parent],
			       heap->entries[block], heap->blocks[block].shape, 0 };

	if (!type_is_known(heap->groups[entry.parent].type) && (is_first || is_array(heap, parent)))
		entry.place = LAST_PLACE;
	for (uint32_t above = entry.parent; above && !entry.alike;
	     above = heap->groups[above].parent)
		if (heap->groups[above].shape == entry.shape)
			entry.alike = above;
	uint64_t link = (uint64_t)entry.parent << 32 |
			(uint64_t)heap->groups[entry.alike].depth << 16 | entry.place;
	bool is_plain = heap->blocks[block].first_link == heap->blocks[block + 1].first_link &&
			!heap->shapes[entry.shape].type;
	/* A string stays with its like, though it has the size of some struct by chance. */
	uint32_t *number = is_plain ? numbering_find(&grouping->by_link, link, 0) : NULL;

	if (!number || !*number)
		number = numbering_find(&grouping->by_link, link, class_of(heap, entry.shape));
	if (!*number)
		*number = make_group(grouping, entry);
	return *number;
}

static void prefetch_ahead(const struct heap *heap, uint32_t at)
{
	uint32_t block = heap->order[at + 16 < heap->held_count ? at + 16 : at];

	__builtin_prefetch(&heap->blocks[block]);
	__builtin_prefetch(&heap->parents[block]);
	__builtin_prefetch(&heap->owners[block]);
	__builtin_prefetch(&heap->entries[block]);
}

void groups_make(struct heap *heap)
{
	struct grouping grouping = { .heap = heap };

	for (; heap->group_count < heap->root_count; heap->group_count++) {
		struct data_type type = heap->roots[heap->group_count].type;

		heap->groups = array_grow(heap->groups, heap->group_count, sizeof(struct group));
		heap->groups[heap->group_count] =
			(struct group){ .type = usable_type(type, type_bytes(type)) };
	}
	for (uint32_t i = 0; i < heap->held_count; i++) {
		uint32_t block = heap->order[i], group = group_of(&grouping, block);

		prefetch_ahead(heap, i);
		heap->parents[block] = group;
		heap->groups[group].blocks += heap_amount_of(heap, block);
	}
	numbering_release(&grouping.by_link);
	numbering_release(&grouping.by_member);
}
