/*
 * Splits memory into the allocator's, the roots, and holes that are neither. Memory is a root
 * unless it is known not to be, since a root that is missed makes held blocks look lost.
 */
#include <string.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "report/user_frame.h"

enum { RED_ZONE_BYTES = 128 };

/* In libc's record of a thread. */
#ifdef __x86_64__
enum { THREAD_ID_OFFSET = 720 };
#else
enum { THREAD_ID_OFFSET = 208 };
#endif

struct holes {
	struct extent *list;
	size_t count;
};

static void add_hole(struct holes *holes, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;
	array_add(holes->list, holes->count, (struct extent){ start, end });
}

static bool find_guide_in(struct heap *heap, const struct loaded_module *module)
{
	struct words words;

	for (struct extent rest = module->extent; image_next_words(&heap->image, &rest, &words);) {
		for (size_t i = 0; i < words.count; i++) {
			uint64_t address = words.address + i * WORD_BYTES;

			if (words.list[i] != BLOCK_GUIDE_MAGIC)
				continue;
			image_read(&heap->image, address, &heap->guide, sizeof(heap->guide));
			if ((uintptr_t)heap->guide.self == address && heap->guide.tag_bias)
				return true;
		}
	}
	return false;
}

/* The library may have been given another name, so other modules are tried after it. */
static bool find_guide(struct heap *heap)
{
	for (int by_name = 1; by_name >= 0; by_name--) {
		for (size_t i = 0; i < heap->image.module_count; i++) {
			heap->library = &heap->image.modules[i];
			if (!!strstr(heap->library->row.module, "libheapledger") == by_name &&
			    find_guide_in(heap, heap->library))
				return true;
		}
	}
	return false;
}

static bool is_libc(const struct loaded_module *module)
{
	return module && module_is(&module->row, "libc.so ");
}

/*
 * glibc's main arena points to free chunks, whose first word is the last of the block before. It
 * has no public symbol, but it ends with its bins, the last of which is empty and points to itself.
 */
static void exclude_main_arena(struct heap *heap, struct holes *holes)
{
	const uint64_t pointer_bytes = (10 + 2 + 254) * WORD_BYTES, bin_bytes = 16;

	for (size_t i = 0; i < heap->image.module_count; i++) {
		const struct loaded_module *module = &heap->image.modules[i];
		struct words words;
		uint64_t end = 0;

		if (!is_libc(module))
			continue;
		for (struct extent rest = module->extent;
		     image_next_words(&heap->image, &rest, &words);)
			for (size_t at = 1; at < words.count; at++)
				if (words.list[at] == words.list[at - 1] &&
				    words.list[at] ==
					    words.address + (at - 1) * WORD_BYTES - bin_bytes)
					end = words.address + (at + 1) * WORD_BYTES;
		if (end)
			add_hole(holes, end - pointer_bytes, end);
	}
}

static bool is_thread_stack(const struct heap *heap, uint64_t address, uint64_t *end)
{
	const struct claim *claim = claims_find(&heap->claims, address, end);

	return claim && claim->owner == OWNER_THREAD;
}

static bool follows_guard(const struct regions *regions, const struct region *region)
{
	return region > regions->list && region[-1].end == region->start &&
	       region[-1].kind == REGION_ANONYMOUS && !region[-1].is_accessible;
}

/*
 * What lies below all frames is dead, unless the thread runs on a fiber within its own stack. Only
 * a thread's own frames begin in libc. Without a guard, nothing says where the stack ends.
 */
static void exclude_dead_frames(struct heap *heap, const struct unwound_thread *thread,
				struct holes *holes)
{
	const struct regions *regions = &heap->image.copy.regions;
	const struct region *region = regions_find(regions, thread->stack.start);
	uint64_t end = thread->stack.end;

	if (!region || thread->frame_count < 2 ||
	    !is_libc(image_module_at(&heap->image, thread->frames[thread->frame_count - 2].pc)))
		return;
	/* A signal stack may lie within it too. */
	for (size_t i = 0; i < thread->frame_count; i++)
		if (thread->frames[i].stack_pointer - RED_ZONE_BYTES < end)
			end = thread->frames[i].stack_pointer - RED_ZONE_BYTES;
	if (thread->exit_depth)
		end = thread->frames[thread->exit_depth].stack_pointer;
	/* A stack that the program has given to the thread may be part of anything. */
	if (region->kind == REGION_MAIN_STACK ||
	    (follows_guard(regions, region) && is_thread_stack(heap, region->start, &end)))
		add_hole(holes, region->start, end);
}

/*
 * libc keeps the stack of a thread that has ended, and only its record at the top still holds
 * anything. In that record, the thread's id is followed by an empty list of robust mutexes: two
 * pointers to the list's head, and the offset of a mutex's lock.
 */
static void exclude_ended_thread(struct heap *heap, struct extent stack, struct holes *holes)
{
	const int64_t lock_offset = -32;
	struct words words;

	for (size_t i = 0; i < heap->image.copy.thread_count; i++)
		if (extent_has(stack, heap->image.copy.threads[i].stack_pointer) ||
		    extent_has(stack, heap->image.copy.threads[i].thread_pointer))
			return;
	for (struct extent rest = stack; image_next_words(&heap->image, &rest, &words);) {
		for (size_t i = 0; i + 3 < words.count; i++) {
			uint64_t id = words.address + i * WORD_BYTES, head = id + 2 * WORD_BYTES;

			if (words.list[i + 1] != head || words.list[i + 2] != head ||
			    (int64_t)words.list[i + 3] != lock_offset)
				continue;
			/* A join sets the id to -1, and leaves the thread's result behind. */
			bool is_over = heap->image.exiting_tid && (int32_t)words.list[i] == -1;

			add_hole(holes, stack.start, is_over ? stack.end : id - THREAD_ID_OFFSET);
			return;
		}
	}
}

static int compare_extents(const void *left, const void *right)
{
	return ORDER(((const struct extent *)left)->start, ((const struct extent *)right)->start);
}

static struct holes find_holes(struct heap *heap)
{
	const struct claim_list *stacks = &heap->claims.of[OWNER_THREAD];
	struct holes holes = { 0 };

	add_hole(&holes, heap->library->extent.start, heap->library->extent.end);
	add_hole(&holes, heap->guide.side_stack,
		 heap->guide.side_stack + heap->guide.side_stack_bytes);
	for (uint32_t i = 0; i < (tag_fork_count(heap->guide.tag_bias) + 1) * SEGMENTS; i++) {
		struct extent shadow = header_shadow_segment(heap, i / SEGMENTS, i % SEGMENTS);

		add_hole(&holes, shadow.start, shadow.end);
	}
	exclude_main_arena(heap, &holes);
	for (size_t i = 0; i < heap->image.copy.thread_count; i++)
		exclude_dead_frames(heap, &heap->image.threads[i], &holes);
	for (const struct claim *stack = stacks->list; stack < stacks->list + stacks->count;
	     stack++) {
		uint64_t end = stack->end;

		if (claims_find(&heap->claims, stack->start, &end) == stack)
			exclude_ended_thread(heap, (struct extent){ stack->start, end }, &holes);
	}
	array_sort(holes.list, holes.count, sizeof(struct extent), compare_extents);
	return holes;
}

/*
 * Each heap of one of glibc's arenas starts at a multiple of its largest size, with a pointer to
 * the arena, which follows these words in its first heap. The map cannot tell: a fork splits its
 * regions.
 */
static bool is_arena_heap(struct heap *heap, struct extent *piece)
{
	uint64_t bytes = heap->glibc_heap_bytes, start = piece->start & -bytes;
	struct {
		uint64_t arena, previous, used_bytes, accessible_bytes;
	} info;

	image_read(&heap->image, start, &info, sizeof(info));
	bool is_heap = info.arena % bytes >= sizeof(info) &&
		       info.arena % bytes <= 2 * sizeof(info) &&
		       (info.previous ? !(info.previous % bytes) : info.arena - start < bytes) &&
		       info.used_bytes && info.used_bytes <= info.accessible_bytes &&
		       info.accessible_bytes <= bytes;

	if (start + bytes < piece->end)
		piece->end = start + bytes;
	return is_heap;
}

/* Lowers the end of the piece to where the answer may change. */
static bool is_root(struct heap *heap, const struct region *region, struct extent *piece)
{
	const struct loaded_module *module = image_module_at(&heap->image, piece->start);
	bool uses_glibc = heap->guide.backend_kind == BACKEND_GLIBC;

	if (module) {
		if (module->extent.end < piece->end)
			piece->end = module->extent.end;
		return true;
	}
	const struct claim *claim = claims_find(&heap->claims, piece->start, &piece->end);

	if (claim && claim->owner == OWNER_PROGRAM)
		return true;
	/* An allocator that is not the backend has blocks that we do not see. */
	if (claim && claim->owner == OWNER_ALLOCATOR)
		return uses_glibc;
	if (claim && claim->owner == OWNER_BLOCK)
		return false;
	if (region->kind == REGION_BREAK)
		return !uses_glibc;
	return !uses_glibc || region->kind != REGION_ANONYMOUS || !region->is_writable ||
	       !is_arena_heap(heap, piece);
}

static void add_areas(struct heap *heap, const struct region *region, struct extent whole)
{
	for (struct extent piece = whole; piece.start < whole.end;
	     piece = (struct extent){ piece.end, whole.end }) {
		bool root = is_root(heap, region, &piece);

		array_add(heap->areas, heap->area_count, (struct area){ piece, root });
	}
}

bool areas_find(struct heap *heap, struct refusal *why)
{
	const struct regions *regions = &heap->image.copy.regions;

	if (!find_guide(heap))
		return refuse(why, "its library is of another release than this command");
	if (heap->guide.header_place == HEADER_NOWHERE)
		return refuse(why, "its blocks are not counted: 'heapledger report' says why");
	heap->glibc_heap_bytes = claims_glibc_heap_bytes(heap->image.pid);
	heap->claims = claims_gather(&heap->ledger, regions, NULL, heap->glibc_heap_bytes);
	struct holes holes = find_holes(heap);
	size_t next = 0;
	uint64_t at = 0;

	for (const struct region *region = regions->list; region < regions->list + regions->count;
	     region++) {
		if (at < region->start)
			at = region->start;
		for (; next < holes.count && holes.list[next].start < region->end; next++) {
			add_areas(heap, region, (struct extent){ at, holes.list[next].start });
			if (at < holes.list[next].end)
				at = holes.list[next].end;
		}
		add_areas(heap, region, (struct extent){ at, region->end });
	}
	free(holes.list);
	return true;
}
