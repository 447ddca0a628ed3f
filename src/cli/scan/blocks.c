/* Finds every block by its header, and checks the result against the ledger. */
#include <stdlib.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"

/* The frames of a call of the allocator fit in this much stack. */
enum { CALL_STACK_BYTES = 8 << 10 };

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

/* The word before glibc's own pointer has the size of its chunk. */
static bool fits_chunk(struct heap *heap, uint64_t base, uint64_t bytes)
{
	const uint64_t flag_bits = 7, most_spare_bytes = 4 << 20;
	uint64_t chunk_bytes = image_word(&heap->image, base - WORD_BYTES) & ~flag_bits;

	return chunk_bytes >= bytes + WORD_BYTES && chunk_bytes - bytes < most_spare_bytes;
}

/* Until the blocks are in order, a block's first_link is 1 + the index of its sample. */
static void add_block(struct heap *heap, uint64_t start, size_t offset,
		      const struct header_facts *facts)
{
	const struct regions *regions = &heap->image.copy.regions;

	if (start % WORD_BYTES || (start + facts->bytes) >> ADDRESS_BITS ||
	    (facts->bytes > PAGE_BYTES && !regions_find(regions, start + facts->bytes - 1)) ||
	    (heap->guide.backend_kind == BACKEND_GLIBC &&
	     !fits_chunk(heap, start - offset, facts->bytes + offset)))
		return;
	if (!facts->is_counted) {
		heap->uncounted =
			array_grow(heap->uncounted, heap->uncounted_count, sizeof(struct extent));
		heap->uncounted[heap->uncounted_count++] =
			(struct extent){ start, start + facts->bytes };
		return;
	}
	struct block block = { start, facts->origin, heap_shape(heap, facts->bytes, NULL), 0 };

	if (facts->weight_bytes > 0) {
		heap->samples =
			array_grow(heap->samples, heap->sample_count, sizeof(*heap->samples));
		heap->samples[heap->sample_count++] =
			(struct sampled_block){ NO_BLOCK, facts->weight_bytes, facts->stack_id };
		block.first_link = heap->sample_count;
	}
	heap->blocks = array_grow(heap->blocks, heap->block_count, sizeof(block));
	heap->blocks[heap->block_count++] = block;
}

static void try_header(struct heap *heap, uint64_t address, uint64_t tag)
{
	struct header header = { image_word(&heap->image, address), tag };
	bool is_trailing = header_field(&header) & FIELD_IS_GAP;
	size_t offset = header_offset(&header);
	struct header_facts facts;

	if (is_trailing != (heap->guide.header_place == HEADER_AFTER) ||
	    !header_decode(heap, header, &facts))
		return;
	if (is_trailing)
		add_block(heap, header_trailing_block(&header, address, facts.bytes), 0, &facts);
	else if (offset >= HEADER_BYTES && offset < PAGE_BYTES && !(offset & (offset - 1)))
		add_block(heap, address + HEADER_BYTES, offset, &facts);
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

			if (header_decode(heap, header, &facts))
				add_block(heap, first + slot * PAGE_BYTES, header_offset(&header),
					  &facts);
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

/* A header inside another block is a copy that the program has made. */
static void put_in_order(struct heap *heap)
{
	uint32_t sorted = 0, kept = 0;
	uint64_t end = 0;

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
	heap->block_count = kept;
}

static void link_samples(struct heap *heap)
{
	struct sampled_block *found = heap->samples;

	heap->samples = cli_must(reallocarray(NULL, heap->sample_count + 1, sizeof(*found)));
	heap->sample_count = 0;
	for (uint32_t i = 0; i < heap->block_count; i++) {
		if (!heap->blocks[i].first_link)
			continue;
		heap->samples[heap->sample_count] = found[heap->blocks[i].first_link - 1];
		heap->samples[heap->sample_count++].block = i;
	}
	free(found);
}

bool blocks_may_be_changing(struct heap *heap, const struct unwound_thread *thread)
{
	struct extent rest = { thread->copied->stack_pointer,
			       thread->copied->stack_pointer + CALL_STACK_BYTES };
	const struct extent *library = &heap->library->extent;

	/* On AArch64, a return address may be in a register only. */
	for (size_t i = 0; i < thread->copied->word_count; i++)
		if (extent_has(*library, thread->copied->words[i]))
			return true;
	for (struct words words; image_next_words(&heap->image, &rest, &words);)
		for (size_t i = 0; i < words.count; i++)
			if (extent_has(*library, words.list[i]))
				return true;
	return extent_has(*library, thread->copied->pc);
}

/* A call in progress accounts for one block, of any size. */
static bool agrees_with_ledger(struct heap *heap)
{
	amount difference = heap->found - heap->expected;
	int64_t calls = 0;

	if (amount_is_zero(difference))
		return true;
	for (size_t i = 0; i < heap->image.copy.thread_count; i++)
		calls += blocks_may_be_changing(heap, &heap->image.threads[i]);
	return calls && llabs(difference[COUNT]) <= calls;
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
	if (heap->found[COUNT] < heap->expected[COUNT]) {
		search_roots(heap);
		put_in_order(heap);
	}
	heap->is_complete = agrees_with_ledger(heap);
	link_samples(heap);
	heap->blocks =
		cli_must(reallocarray(heap->blocks, heap->block_count + 1, sizeof(struct block)));
	heap->blocks[heap->block_count] = (struct block){ .start = MAX_BLOCK_BYTES };
}
