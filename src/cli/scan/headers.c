/* From a block's header to its size, pool, event and stack. */
#include <string.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "count/inheritance.h"
#include "count/sample_weight.h"
#include "report/tables.h"

enum { NOT_OURS = UINT32_MAX };

static struct inheritance read_inheritance(struct heap *heap)
{
	struct inheritance inheritance;

	image_read(&heap->image, (uintptr_t)heap->guide.inheritance, &inheritance,
		   sizeof(inheritance));
	return inheritance;
}

struct extent header_inherited_ranges(struct heap *heap)
{
	struct inheritance from = read_inheritance(heap);

	return (struct extent){ (uintptr_t)from.ranges,
				(uintptr_t)from.ranges + from.range_count * sizeof(*from.ranges) };
}

static const char *name_at(struct heap *heap, ref at)
{
	const struct name *name = view_find(&heap->ledger, at, RECORD_NAME);
	const struct table *rows = &heap->snapshot->tables[TABLE_POOL_BY_EVENT];

	/* The snapshot's copy of a name is known to be valid text. */
	for (size_t i = 0; name && i < rows->count; i++) {
		const struct summary_row *row = table_row(heap->snapshot, TABLE_POOL_BY_EVENT, i);

		if (!strncmp(row->pool, name->text, NAME_BYTES))
			return row->pool;
		if (!strncmp(row->event_name, name->text, NAME_BYTES))
			return row->event_name;
	}
	return NULL;
}

static uint32_t origin_named(struct heap *heap, ref pool, ref event)
{
	uint32_t *number = numbering_find(&heap->origin_numbers, pool, event);

	if (!*number && heap->origin_count >> ORIGIN_BITS == 0) {
		heap->origins =
			array_grow(heap->origins, heap->origin_count, sizeof(struct origin));
		heap->origins[heap->origin_count] =
			(struct origin){ name_at(heap, pool), name_at(heap, event) };
		*number = heap->origin_count++;
	}
	return *number;
}

static bool is_inherited(const struct heap *heap, uint64_t tag)
{
	return (uint32_t)tag < (uint32_t)heap->guide.tag_bias;
}

static uint32_t inherited_origin(struct heap *heap, uint64_t tag)
{
	struct inheritance from = read_inheritance(heap);
	struct inherited_bucket bucket;

	for (size_t low = 0, high = from.bucket_count; low < high;) {
		size_t middle = (low + high) / 2;

		image_read(&heap->image, (uintptr_t)from.buckets + middle * sizeof(bucket), &bucket,
			   sizeof(bucket));
		if (bucket.tag_bits < (uint32_t)tag) {
			low = middle + 1;
		} else if (bucket.tag_bits > (uint32_t)tag) {
			high = middle;
		} else {
			const struct record *record =
				view_find(&heap->ledger, bucket.record, RECORD_INHERITED);

			return record ? origin_named(heap, record->key[INHERITED_POOL],
						     record->key[INHERITED_EVENT]) :
					0;
		}
	}
	return heap->ledger.header->knows_inherited ? NOT_OURS : 0;
}

static uint32_t origin_of_tag(struct heap *heap, uint64_t tag)
{
	if (is_inherited(heap, tag))
		return inherited_origin(heap, tag);
	owner_id_t owner = tag - heap->guide.tag_bias;
	const struct bucket *bucket =
		view_find(&heap->ledger, owner_id_bucket(owner), RECORD_BUCKET);
	const struct record *route =
		bucket ? view_find(&heap->ledger, bucket->record.key[BUCKET_ROUTE], RECORD_ROUTE) :
			 NULL;

	if (!route || owner_id_generation(owner) > bucket->generation)
		return NOT_OURS;
	return origin_named(heap, route->key[ROUTE_POOL], route->key[ROUTE_EVENT]);
}

/* The handle that this process has for a stack of its parent's. */
static struct stack_handle inherited_stack(struct heap *heap, uint64_t name)
{
	struct inheritance from = read_inheritance(heap);
	struct inherited_stack stack = { 0 };
	struct stack_alias alias;

	for (size_t low = 0, high = from.alias_count; low < high;) {
		size_t middle = (low + high) / 2;

		image_read(&heap->image,
			   image_word(&heap->image, (uintptr_t)from.aliases + middle * WORD_BYTES),
			   &alias, sizeof(alias));
		if (alias.name == name) {
			image_read(&heap->image, (uintptr_t)alias.stack, &stack, sizeof(stack));
			break;
		}
		if (alias.name < name)
			low = middle + 1;
		else
			high = middle;
	}
	return stack.handle;
}

/* "all" reads as 0, which is the period at which every block is sampled. */
static uint64_t fixed_period_bytes(const struct heap *heap)
{
	const char *stacks = table_variable(heap->snapshot, "heapledger_stacks");

	return stacks ? strtoull(stacks, NULL, 10) : 0;
}

/* Fills in the size, the stack and the weight of a sampled block. */
static bool decode_sample(struct heap *heap, struct header header, struct header_facts *facts)
{
	uint64_t address = header.size & MAX_BLOCK_BYTES;
	struct sample sample;

	image_read(&heap->image, address, &sample, sizeof(sample));
	if (!(header.tag & TAG_SPECIAL) || address % WORD_BYTES || !sample.stack.at ||
	    sample.period_shift > 30)
		return false;
	struct stack_handle handle =
		is_inherited(heap, header.tag) ?
			inherited_stack(heap, stack_alias_name(header.tag, sample.stack.id)) :
			sample.stack;
	const struct stack *stack = view_find(&heap->ledger, handle.at, RECORD_STACK);
	uint64_t period_bytes =
		sample.period_shift ? UINT64_C(1) << sample.period_shift : fixed_period_bytes(heap);

	facts->bytes = sample.size;
	facts->stack_id =
		stack && stack->id > 0 && (uint32_t)stack->id == handle.id ? stack->id : 0;
	facts->weight_bytes = (float)sample_weight_of(sample_bytes_of(sample.size), period_bytes, 1)
				      .estimate[BYTES];
	return true;
}

bool header_decode(struct heap *heap, struct header header, struct header_facts *facts)
{
	uint64_t tag = header.tag & ~TAG_SPECIAL;

	if ((tag & TAG_MAGIC_MASK) != TAG_MAGIC ||
	    (uint32_t)tag >= (uint32_t)heap->guide.tag_bias + (uint64_t)TAG_ID_RANGE)
		return false;
	*facts = (struct header_facts){ .bytes = header.size & MAX_BLOCK_BYTES,
					.is_counted = tag != TAG_MAGIC };
	/* The library's caches have tags too, each after the size of a module's code. */
	if (!(header.tag & TAG_SPECIAL) && header.size - 1 >= 128 << 10)
		return false;
	if (facts->is_counted) {
		/* A pair of refs never has such a second word. */
		uint32_t *known = numbering_find(&heap->origin_numbers, tag, UINT64_MAX);

		if (!*known)
			*known = origin_of_tag(heap, tag);
		if (*known == NOT_OURS)
			return false;
		facts->origin = *known;
	}
	return !(header.size & SIZE_IS_SAMPLE) || decode_sample(heap, header, facts);
}
