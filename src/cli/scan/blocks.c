/* Finds every block by its header, and checks the result against the ledger. */
#include <string.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"

uint32_t heap_shape(struct heap *heap, uint64_t bytes, const char *type)
{
	uint32_t *number = numbering_find(&heap->shape_numbers, bytes, (uintptr_t)type);

	if (!*number) {
		heap->shapes = array_grow(heap->shapes, heap->shape_count, sizeof(struct shape));
		heap->shapes[heap->shape_count] = (struct shape){ .bytes = bytes, .type = type };
		*number = heap->shape_count++;
	}
	return *number;
}

/* jemalloc has four size classes for each power of two, at least 16 bytes apart. */
static uint64_t jemalloc_class_bytes(uint64_t start, size_t offset, uint64_t bytes)
{
	uint64_t alignment = offset		? offset :
			     start % PAGE_BYTES ? SIDE_TABLE_UNIT_BYTES :
						  PAGE_BYTES;
	uint64_t whole = ROUND_UP(offset + (bytes ? bytes : 1), alignment);

	return ROUND_UP(whole, UINT64_C(1) << (63 - __builtin_clzl((whole - 1) | 64) - 2));
}

/* The bytes that the program may use of a block whose header does not follow it; -1 if it is none.
 */
static int64_t usable_bytes(struct heap *heap, uint64_t start, size_t offset, uint64_t bytes)
{
	const uint64_t flag_bits = 7, is_mapped = 2, most_spare_bytes = 4 << 20;

	if (heap->guide.backend_kind == BACKEND_JEMALLOC) {
		uint64_t whole = jemalloc_class_bytes(start, offset, bytes),
			 slab_bits = whole | PAGE_BYTES;

		/* Its small slots lie side by side from the start of a page. */
		return whole < 4 * PAGE_BYTES && (start - offset) % (slab_bits & -slab_bits) ?
			       -1 :
			       (int64_t)(whole - offset);
	}
	if (heap->guide.backend_kind != BACKEND_GLIBC)
		return (int64_t)(bytes + bytes / 4 + 2 * HEADER_BYTES);
	/* The word before glibc's own pointer has the size of its chunk. */
	uint64_t word = image_word(&heap->image, start - offset - WORD_BYTES);
	uint64_t usable = (word & ~flag_bits) - offset - (word & is_mapped ? 2 : 1) * WORD_BYTES;

	return usable - bytes < most_spare_bytes ? (int64_t)usable : -1;
}

/*
 * Until the blocks are in order, the first_link of a sampled block has this and the index of its
 * sample, whose `block` keeps the spare bytes meanwhile.
 */
#define HAS_SAMPLE (UINT32_C(1) << 31)

static void add_block(struct heap *heap, uint64_t start, int64_t usable,
		      const struct header_facts *facts)
{
	const struct regions *regions = &heap->image.copy.regions;

	if (usable < 0 || start % WORD_BYTES || (start + facts->bytes) >> ADDRESS_BITS ||
	    (facts->bytes > PAGE_BYTES && !regions_find(regions, start + facts->bytes - 1)))
		return;
	if (!facts->is_counted) {
		array_add(heap->uncounted, heap->uncounted_count,
			  (struct extent){ start, start + facts->bytes });
		return;
	}
	uint32_t spare_bytes =
		usable - facts->bytes < HAS_SAMPLE ? usable - facts->bytes : HAS_SAMPLE - 1;
	struct block block = { start, facts->origin, heap_shape(heap, facts->bytes, NULL),
			       spare_bytes };

	if (facts->weight_bytes > 0) {
		array_add(heap->samples, heap->sample_count,
			  (struct sampled_block){ spare_bytes, facts->weight_bytes, facts->stack_id,
						  facts->age_seconds,
						  .is_inherited = facts->is_inherited });
		block.first_link = HAS_SAMPLE | (heap->sample_count - 1);
	}
	array_add(heap->blocks, heap->block_count, block);
}

static void add_trailing(struct heap *heap, uint64_t address, const struct header *header,
			 const struct header_facts *facts)
{
	size_t index = heap->block_count - heap->ordered_count;
	uint64_t start = header_trailing_block(header, address, facts->bytes);

	heap->trailers = array_grow(heap->trailers, index, sizeof(*heap->trailers));
	heap->trailers[index] = address;
	add_block(heap, start, (int64_t)(address - start), facts);
}

static void try_header(struct heap *heap, uint64_t address, uint64_t tag)
{
	struct header header = { image_word(&heap->image, address), tag };
	bool is_trailing = header_field(&header) & FIELD_IS_GAP;
	size_t offset = header_offset(&header);
	struct header_facts facts;

	if (is_trailing != (heap->guide.header_place == HEADER_AFTER) ||
	    !header_decode(heap, header, &facts) ||
	    (heap->side_entries.table && *numbering_find(&heap->side_entries, address, 0)))
		return;
	if (is_trailing)
		add_trailing(heap, address, &header, &facts);
	else if (offset >= HEADER_BYTES && offset < PAGE_BYTES && !(offset & (offset - 1)) &&
		 (address % HEADER_BYTES == 0 || heap->guide.backend_kind == BACKEND_OTHER))
		add_block(heap, address + HEADER_BYTES,
			  usable_bytes(heap, address + HEADER_BYTES, offset, facts.bytes), &facts);
}

static void search(struct heap *heap, struct extent rest)
{
	for (struct words words; image_next_words(&heap->image, &rest, &words);)
		for (size_t i = 0; i < words.count; i++)
			if (unlikely((words.list[i] & TAG_MAGIC_MASK) == TAG_MAGIC))
				try_header(heap, words.address + (i - 1) * WORD_BYTES,
					   words.list[i]);
}

/* `first` is the address that the leaf's first entry is for. */
static void read_side_leaf(struct heap *heap, uint64_t leaf, uint64_t first)
{
	struct extent rest = { leaf, leaf + LEVEL_SLOTS * sizeof(struct header) };
	struct header_facts facts;

	for (struct words words; image_next_words(&heap->image, &rest, &words);) {
		for (size_t i = 0; i < words.count; i += 2) {
			struct header header = { words.list[i], words.list[i + 1] };
			size_t slot = (words.address + i * WORD_BYTES - leaf) / sizeof(header);
			uint64_t start = first + slot * PAGE_BYTES;

			if (!header_decode(heap, header, &facts))
				continue;
			add_block(heap, start,
				  usable_bytes(heap, start, header_offset(&header), facts.bytes),
				  &facts);
			if (header_offset(&header))
				*numbering_find(&heap->side_entries, leaf + slot * sizeof(header),
						0) = 1;
		}
	}
}

static void read_side_tree(struct heap *heap, uint64_t root, uint64_t offset_in_page)
{
	for (uint64_t high = 0; root && high < LEVEL_SLOTS; high++) {
		uint64_t branch = image_word(&heap->image, root + high * WORD_BYTES);

		for (uint64_t low = 0; branch && low < LEVEL_SLOTS; low++) {
			uint64_t leaf = image_word(&heap->image, branch + low * WORD_BYTES);
			uint64_t page = (high << LEVEL_BITS | low) << LEVEL_BITS;

			if (leaf)
				read_side_leaf(heap, leaf, page * PAGE_BYTES + offset_in_page);
		}
	}
}

static int compare_blocks(const void *left, const void *right)
{
	return ORDER(((const struct block *)left)->start, ((const struct block *)right)->start);
}

/* The blocks before `sorted` are in order already. Those are nearly all, so the rest is merged in.
 */
static void sort_blocks(struct heap *heap, size_t sorted)
{
	size_t count = heap->block_count - sorted;
	struct block *rest = cli_must(reallocarray(NULL, count + 1, sizeof(*rest)));

	for (size_t i = 0; i < count; i++)
		rest[i] = heap->blocks[sorted + i];
	array_sort(rest, count, sizeof(*rest), compare_blocks);
	for (size_t to = heap->block_count; count;)
		heap->blocks[--to] =
			sorted && heap->blocks[sorted - 1].start > rest[count - 1].start ?
				heap->blocks[--sorted] :
				rest[--count];
	free(rest);
}

/* A copy of a trailing header comes before that of the block it is in, so this goes backwards. */
static void drop_copied_trailers(struct heap *heap)
{
	struct block *found = heap->blocks + heap->ordered_count;
	size_t count = heap->block_count - heap->ordered_count, first = count;

	for (size_t i = count; i--;)
		if (first == count || heap->trailers[i] < found[first].start)
			found[--first] = found[i];
	memmove(found, found + first, (count - first) * sizeof(*found));
	heap->block_count -= first;
	free(heap->trailers);
	heap->trailers = NULL;
}

/* A header inside another block is a copy that the program has made. */
static void put_in_order(struct heap *heap)
{
	uint32_t sorted = 0, kept = 0;
	uint64_t end = 0;

	if (heap->trailers)
		drop_copied_trailers(heap);
	while (sorted < heap->block_count &&
	       (!sorted || heap->blocks[sorted - 1].start <= heap->blocks[sorted].start))
		sorted++;
	sort_blocks(heap, sorted);
	heap->found = NOTHING;
	for (uint32_t i = 0; i < heap->block_count; i++) {
		uint64_t bytes = heap_shape_of(heap, i)->bytes;

		if (heap->blocks[i].start < end)
			continue;
		end = heap->blocks[i].start + (bytes ? bytes : 1);
		heap->found += one_block(bytes);
		heap->blocks[kept++] = heap->blocks[i];
	}
	heap->block_count = heap->ordered_count = kept;
}

static void link_samples(struct heap *heap)
{
	struct sampled_block *found = heap->samples;

	heap->samples = cli_must(reallocarray(NULL, heap->sample_count + 1, sizeof(*found)));
	heap->sample_count = 0;
	for (uint32_t i = 0; i < heap->block_count; i++) {
		if (!(heap->blocks[i].first_link & HAS_SAMPLE))
			continue;
		heap->samples[heap->sample_count] = found[heap->blocks[i].first_link & ~HAS_SAMPLE];
		heap->blocks[i].first_link = heap->samples[heap->sample_count].block;
		heap->samples[heap->sample_count++].block = i;
	}
	free(found);
}

/* Where the unwinding ends in the vDSO or in a file that is gone, its callers are not known. */
bool blocks_may_be_changing(const struct heap *heap, const struct unwound_thread *thread)
{
	uint64_t last_pc = thread->frames[thread->frame_count - 1].pc;
	const struct loaded_module *last = image_module_at(&heap->image, last_pc);
	const struct region *region = regions_find(&heap->image.copy.regions, last_pc);

	for (size_t i = thread->exit_depth; i < thread->frame_count; i++)
		if (extent_has(heap->library->extent, thread->frames[i].pc))
			return true;
	if (thread->has_doubtful_frames)
		return true;
	return last ? last->was_opened && !last->binary : region && !strcmp(region->name, "[vdso]");
}

/*
 * A call in progress may have a header too many, of any size, or lack one. A realloc counts the new
 * block before it frees the old one, and has no header meanwhile, so it may lack two.
 */
static bool lacks_blocks(const struct heap *heap)
{
	return heap->found[COUNT] + 2 * heap->calls_in_progress < heap->expected[COUNT];
}

static bool agrees_with_ledger(const struct heap *heap)
{
	amount difference = heap->found - heap->expected;

	return amount_is_zero(difference) ||
	       (heap->calls_in_progress && difference[COUNT] <= heap->calls_in_progress &&
		!lacks_blocks(heap));
}

/* An allocator's memory counts as a root if the ledger has no record of it. */
static void search_roots(struct heap *heap)
{
	for (const struct area *area = heap->areas; area < heap->areas + heap->area_count; area++) {
		uint64_t end = area->extent.end;
		const struct claim *claim = claims_find(&heap->claims, area->extent.start, &end);

		/* The library's frames leave copies of headers on the stacks. */
		if (area->is_root && !(claim && claim->owner == OWNER_THREAD))
			search(heap, area->extent);
	}
}

void blocks_find(struct heap *heap)
{
	heap->shapes = cli_must(calloc(heap->shape_count = 1, sizeof(struct shape)));
	heap->origins = cli_must(calloc(heap->origin_count = 1, sizeof(struct origin)));
	for (const struct area *area = heap->areas; area < heap->areas + heap->area_count; area++)
		if (!area->is_root)
			search(heap, area->extent);
	for (size_t i = 0; i < ARRAY_LENGTH(heap->guide.side_table); i++)
		read_side_tree(heap, (uintptr_t)heap->guide.side_table[i],
			       i * SIDE_TABLE_UNIT_BYTES);
	put_in_order(heap);
	for (size_t i = 0; i < heap->image.copy.thread_count; i++)
		heap->calls_in_progress += blocks_may_be_changing(heap, &heap->image.threads[i]);
	if (lacks_blocks(heap)) {
		search_roots(heap);
		put_in_order(heap);
	}
	heap->is_complete = agrees_with_ledger(heap);
	link_samples(heap);
	heap->blocks =
		cli_must(reallocarray(heap->blocks, heap->block_count + 1, sizeof(struct block)));
	heap->blocks[heap->block_count] = (struct block){ .start = MAX_BLOCK_BYTES };
}
