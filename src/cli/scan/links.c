/* Reads every block and every root, and keeps the words that point into a block. */
#include <string.h>
#include <sys/param.h>

#include "cli/common/array.h"
#include "cli/scan/block_index.h"
#include "cli/symbols/demangle.h"
#include "report/notes.h"
#include "report/user_frame.h"

/* The bits above an address may hold a tag. x86-64 gives a program only the lower half. */
#ifdef __x86_64__
#define ADDRESS_MASK (MAX_BLOCK_BYTES >> 1)
#else
#define ADDRESS_MASK MAX_BLOCK_BYTES
#endif

enum {
	/* An owner may point past a string's length, a count of references or a base class. */
	LARGEST_PREFIX_BYTES = 128,
	TYPE_NAME_BYTES = 1024,
	CALL_FRAMES_BYTES = 4 << 10,
	LARGEST_FRAME_BYTES = 64 << 10,
};

/* A word of a block that may point into another. */
struct candidate {
	uint64_t address, offset;
	uint32_t source;
	uint16_t flags;
};

enum { BATCH = 64 };

struct linker {
	struct heap *heap;
	struct block_index index;
	struct numbering vtables; /* to 1 + an index of `types` */
	const char **types;
	size_t type_count;
	/* Looking many up together lets their cache misses overlap. */
	struct candidate batch[BATCH];
	size_t batch_count;
	uint32_t next_source; /* the first block whose first_link is not yet set */
	bool has_too_many;
};

static uint16_t place_of(const struct heap *heap, uint64_t offset, uint32_t target,
			 uint64_t address)
{
	uint16_t word = offset / WORD_BYTES < LAST_PLACE ? offset / WORD_BYTES : LAST_PLACE;
	uint64_t inside = address - heap->blocks[target].start;

	return word | (inside ? LINK_IS_INTERIOR : 0) |
	       (inside > LARGEST_PREFIX_BYTES ? LINK_IS_FAR_INSIDE : 0);
}

static bool is_constant(const struct image *image, uint64_t address)
{
	const struct region *region = regions_find(&image->copy.regions, address);

	return region && region->is_readable && !region->is_writable &&
	       image_module_at(image, address);
}

/* What make_shared allocates is named after the object in it. */
static void unwrap_shared(char *name)
{
	static const char wrapper[] = "std::_Sp_counted_ptr_inplace<";
	size_t length = strlen(name), skipped = strlen(wrapper);

	if (strncmp(name, wrapper, skipped) != 0 || name[length - 1] != '>')
		return;
	memmove(name, name + skipped, length - skipped);
	name[length - skipped - 1] = '\0';
}

/* Before a vtable come the object's offset and its type_info, which even a stripped program has. */
static const char *read_type_name(struct heap *heap, uint64_t vtable)
{
	struct image *image = &heap->image;
	char symbol[TYPE_NAME_BYTES] = "_ZTS";
	const size_t prefix = strlen(symbol);

	if (!is_constant(image, vtable) || image_word(image, vtable - 2 * WORD_BYTES))
		return NULL;
	uint64_t info = image_word(image, vtable - WORD_BYTES);

	if (!is_constant(image, info) || !image_module_at(image, image_word(image, info)))
		return NULL;
	uint64_t text = image_word(image, info + WORD_BYTES);

	if (!is_constant(image, text))
		return NULL;
	/* A star marks a type that is local to its file. */
	text += (char)image_word(image, text) == '*';
	image_read(image, text, symbol + prefix, sizeof(symbol) - prefix - 1);
	char *full = demangle_full(symbol);
	const char *lead = "typeinfo name for ", *name = NULL;

	if (!strncmp(full, lead, strlen(lead)) && strchr("123456789NSZ", symbol[prefix])) {
		type_name_shorten(full);
		unwrap_shared(full + strlen(lead));
		name = notes_copy_text(heap->snapshot, full + strlen(lead), TYPE_NAME_BYTES);
	}
	free(full);
	return name;
}

static const char *type_by_first_word(struct linker *linker, uint64_t word)
{
	if (word % WORD_BYTES || !image_module_at(&linker->heap->image, word))
		return NULL;
	uint32_t *number = numbering_find(&linker->vtables, word, 0);

	if (!*number) {
		array_add(linker->types, linker->type_count, read_type_name(linker->heap, word));
		*number = linker->type_count;
	}
	return linker->types[*number - 1];
}

/* A program that knows a block's usable size may fill it. */
static struct extent readable_part(const struct heap *heap, uint32_t index)
{
	const struct block *block = &heap->blocks[index];
	uint64_t end = block->start + heap->shapes[block->shape].bytes;

	if (heap->guide.knows_usable_sizes)
		end += block->first_link;
	return (struct extent){ block->start, end < block[1].start ? end : block[1].start };
}

static void add_link(struct linker *linker, struct shape *shape, uint32_t target, uint16_t place)
{
	struct heap *heap = linker->heap;

	if (heap->link_count == UINT32_MAX) {
		linker->has_too_many = true;
		return;
	}
	heap->targets = array_grow(heap->targets, heap->link_count, sizeof(*heap->targets));
	heap->places = array_grow(heap->places, heap->link_count, sizeof(*heap->places));
	heap->targets[heap->link_count] = target;
	heap->places[heap->link_count++] = place;
	shape->links++;
	if (shape->bytes > (uint64_t)COUNTED_WORDS * WORD_BYTES ||
	    (place & LAST_PLACE) >= COUNTED_WORDS)
		return;
	if (!shape->links_by_word)
		shape->links_by_word =
			cli_must(arena_array(&heap->image.arena, COUNTED_WORDS, sizeof(uint32_t)));
	shape->links_by_word[place & LAST_PLACE]++;
}

static void begin_links_up_to(struct linker *linker, uint32_t source)
{
	while (linker->next_source <= source)
		linker->heap->blocks[linker->next_source++].first_link = linker->heap->link_count;
}

static void look_up_batch(struct linker *linker)
{
	struct heap *heap = linker->heap;
	const struct candidate *end = linker->batch + linker->batch_count;

	for (const struct candidate *at = linker->batch; at < end; at++) {
		const struct block *first =
			&heap->blocks[*block_index_granule(&linker->index, at->address)];

		__builtin_prefetch(first);
		__builtin_prefetch(first + 4);
	}
	for (const struct candidate *at = linker->batch; at < end; at++) {
		uint32_t target = block_index_find(&linker->index, at->address);

		begin_links_up_to(linker, at->source);
		if (target != NO_BLOCK && target != at->source)
			add_link(linker, &heap->shapes[heap->blocks[at->source].shape], target,
				 place_of(heap, at->offset, target, at->address) | at->flags);
	}
	linker->batch_count = 0;
}

/*
 * libstdc++'s string is a pointer, a length, and two words for a short text or else the capacity.
 * The last word is mostly never written, and keeps a pointer of the block that was there before.
 */
static bool ends_string(const struct linker *linker, struct words words, size_t last)
{
	enum { STRING_WORDS = 4, SHORT_CAPACITY = 15 };

	if (last < STRING_WORDS - 1)
		return false;
	const uint64_t *string = &words.list[last + 1 - STRING_WORDS];
	uint64_t text = string[0], length = string[1], capacity = string[2];

	if (text == words.address + (last - 1) * WORD_BYTES)
		return length < WORD_BYTES;
	if (length > capacity || capacity <= SHORT_CAPACITY || capacity > UINT32_MAX)
		return false;
	uint32_t block = block_index_find(&linker->index, text & ADDRESS_MASK);

	return block != NO_BLOCK && linker->heap->blocks[block].start == text &&
	       heap_shape_of(linker->heap, block)->bytes == capacity + 1;
}

static void read_block(struct linker *linker, uint32_t index)
{
	struct heap *heap = linker->heap;
	struct block *block = &heap->blocks[index];
	struct extent rest = readable_part(heap, index);

	for (struct words words; image_next_words(&heap->image, &rest, &words);) {
		const char *type = words.address == block->start ?
					   type_by_first_word(linker, words.list[0]) :
					   NULL;

		if (type)
			block->shape = heap_shape(heap, heap->shapes[block->shape].bytes, type);
		for (size_t i = 0; i < words.count; i++) {
			uint64_t address = words.list[i] & ADDRESS_MASK;

			if (!address || !block_index_is_near(&linker->index, address))
				continue;
			__builtin_prefetch(block_index_granule(&linker->index, address));
			linker->batch[linker->batch_count++] = (struct candidate){
				address, words.address + i * WORD_BYTES - block->start, index,
				ends_string(linker, words, i) ? LINK_IS_IN_STRING : 0
			};
			if (linker->batch_count == BATCH)
				look_up_batch(linker);
		}
	}
	heap->shapes[block->shape].count++;
}

/* An allocator's variables have the bounds of its pages, which may lie within a block. */
static bool is_allocator(const struct root *root)
{
	return root->module && module_is(&(struct module_row){ .module = root->module },
					 "libjemalloc libmimalloc libtcmalloc ");
}

/* With `root` 0, each word's address tells which root it belongs to. */
static void read_root_words(struct linker *linker, struct words words, uint32_t root)
{
	struct heap *heap = linker->heap;

	for (size_t i = 0; i < words.count; i++) {
		uint64_t address = words.list[i] & ADDRESS_MASK, offset = 0;
		uint32_t target = block_index_find(&linker->index, address);

		if (target == NO_BLOCK)
			continue;
		uint32_t holder =
			root ? root :
			       roots_at(heap, words.address + i * WORD_BYTES, target, &offset);

		if (address == heap->blocks[target].start || !is_allocator(&heap->roots[holder]))
			array_add(heap->root_links, heap->root_link_count,
				  (struct root_link){ holder, target,
						      place_of(heap, offset, target, address),
						      false });
	}
}

/* An instruction has its operand at any offset. */
static void read_code(struct linker *linker, struct words words)
{
	for (size_t at = 1; at < words.count * WORD_BYTES; at++) {
		uint64_t word;

		if (at + WORD_BYTES <= words.count * WORD_BYTES)
			memcpy(&word, (const char *)words.list + at, WORD_BYTES);
		else
			image_read(&linker->heap->image, words.address + at, &word, WORD_BYTES);
		if (at % WORD_BYTES && word == (word & ADDRESS_MASK) &&
		    block_index_is_near(&linker->index, word))
			read_root_words(linker, (struct words){ &word, 1, words.address + at }, 0);
	}
}

static void read_root(struct linker *linker, struct extent rest, uint32_t root)
{
	struct heap *heap = linker->heap;
	const struct region *region = regions_find(&heap->image.copy.regions, rest.start);
	bool is_jit_code = region && region->is_executable && region->kind == REGION_ANONYMOUS;
	size_t first = heap->root_link_count;

	for (struct words words; image_next_words(&heap->image, &rest, &words);) {
		read_root_words(linker, words, root);
		if (is_jit_code)
			read_code(linker, words);
	}
	for (size_t i = first; region && i < heap->root_link_count; i++)
		heap->root_links[i].is_late = process_copy_lacks(&heap->image.copy, region);
}

/* Blocks lie in a root where the ledger has no record of the allocator's memory. */
static void read_around_blocks(struct linker *linker, struct extent rest)
{
	const struct heap *heap = linker->heap;

	for (uint32_t block = block_index_first_after(heap, rest.start);
	     heap->blocks[block].start < rest.end && block < heap->block_count; block++) {
		read_root(linker, (struct extent){ rest.start, heap->blocks[block].start }, 0);
		rest.start = heap_extent_of(heap, block).end;
	}
	read_root(linker, rest, 0);
}

/*
 * A block has no valid header while realloc moves it, and yet holds others. So the allocator's
 * memory from where such a thread points up to the next block counts as a root.
 */
static void read_moving_block(struct linker *linker, uint64_t address, uint32_t root)
{
	const struct heap *heap = linker->heap;

	/* glibc's own pointer to a chunk may lie in the last word of the block before. */
	if (block_index_find(&linker->index, address & ADDRESS_MASK) != NO_BLOCK)
		address += HEADER_BYTES;
	uint64_t next = heap->blocks[block_index_first_after(heap, address)].start;

	/* The kernel may have split the block's mapping into several regions. */
	for (const struct area *area = heap->areas;
	     area < heap->areas + heap->area_count && address < next; area++) {
		if (!extent_has(area->extent, address) || area->is_root)
			continue;
		read_root(linker, (struct extent){ address, MIN(next, area->extent.end) }, root);
		address = area->extent.end;
	}
}

static bool is_in_system_call(struct image *image, uint64_t pc)
{
#ifdef __x86_64__
	const uint16_t instruction = 0x050f;
	uint16_t around[2];
#else
	const uint32_t instruction = 0xd4000001;
	uint32_t around[2];
#endif

	image_read(image, pc - sizeof(instruction), around, sizeof(around));
	return around[0] == instruction || around[1] == instruction;
}

/* What a thread has in hand within a heap call. */
struct call_words {
	uint64_t *list;
	size_t count;
};

static void add_frame_words(struct image *image, struct call_words *words, uint64_t start,
			    uint64_t end)
{
	/* The next frame may be on another stack, as under a signal handler or a dump. */
	if (end - start > LARGEST_FRAME_BYTES)
		end = start + CALL_FRAMES_BYTES;
	for (uint64_t address = start; address < end; address += WORD_BYTES)
		array_add(words->list, words->count, image_word(image, address));
}

/* Returns whether the library's own code was interrupted, outside a system call. */
static bool add_call_words(struct heap *heap, const struct unwound_thread *thread,
			   struct call_words *words)
{
	const struct thread_frame *frames = thread->frames;
	size_t next = thread->exit_depth;
	bool is_interrupted = false;

	add_frame_words(&heap->image, words, thread->copied->stack_pointer, 0);
	for (size_t i = next; i < thread->frame_count; i++) {
		if (!extent_has(heap->library->extent, frames[i].pc))
			continue;
		is_interrupted |=
			frames[i].was_interrupted && !is_in_system_call(&heap->image, frames[i].pc);
		for (; next <= i; next++)
			add_frame_words(&heap->image, words, frames[next].stack_pointer,
					next + 1 < thread->frame_count ?
						frames[next + 1].stack_pointer :
						0);
	}
	return is_interrupted;
}

static void read_thread(struct linker *linker, const struct unwound_thread *thread)
{
	struct heap *heap = linker->heap;
	const struct copied_thread *copied = thread->copied;
	uint32_t root = roots_of_frame(heap, thread, 0);
	struct call_words words = { 0 };

	for (size_t i = 0; i < copied->word_count; i++)
		array_add(words.list, words.count, copied->words[i]);
	array_add(words.list, words.count, copied->thread_pointer);
	read_root_words(linker, (struct words){ words.list, words.count, 0 }, root);
	if (blocks_may_be_changing(heap, thread)) {
		bool is_interrupted = add_call_words(heap, thread, &words);
		/* Two calls may cancel each other out in the totals. */
		bool may_lack_block = !amount_is_zero(heap->found - heap->expected) ||
				      heap->calls_in_progress > 1;

		for (size_t i = 0; i < words.count; i++) {
			if (may_lack_block)
				read_moving_block(linker, words.list[i], root);
			words.list[i] += HEADER_BYTES;
		}
		/* Within malloc or free, the thread may have only the address of the header. */
		if (is_interrupted)
			read_root_words(linker, (struct words){ words.list, words.count, 0 }, root);
	}
	free(words.list);
}

static void read_roots(struct linker *linker)
{
	struct heap *heap = linker->heap;

	heap->roots = cli_must(calloc(heap->root_count = 1, sizeof(struct root)));
	for (size_t i = 0; i < heap->area_count; i++)
		if (heap->areas[i].is_root)
			read_around_blocks(linker, heap->areas[i].extent);
	for (size_t i = 0; i < heap->image.copy.thread_count; i++)
		read_thread(linker, &heap->image.threads[i]);
	for (size_t i = 0; i < heap->uncounted_count; i++)
		read_root(linker, heap->uncounted[i],
			  roots_named(heap, HOLDER_BLOCKS, "(blocks that are not counted)"));
	read_root_words(linker, (struct words){ heap->kernel_words, heap->kernel_word_count, 0 },
			roots_named(heap, HOLDER_MAPPING, "(the kernel, for epoll or io_uring)"));
}

bool links_find(struct heap *heap, struct refusal *why)
{
	struct linker linker = { .heap = heap, .index.heap = heap };

	block_index_make(&linker.index);
	for (uint32_t block = 0; block < heap->block_count && !linker.has_too_many; block++)
		read_block(&linker, block);
	look_up_batch(&linker);
	begin_links_up_to(&linker, heap->block_count);
	read_roots(&linker);
	block_index_release(&linker.index);
	free(linker.types);
	numbering_release(&linker.vtables);
	return !linker.has_too_many ||
	       refuse(why, "its blocks have over 4 billion pointers, which is the limit");
}
