/* From a block's header to its size, pool, event and stack. */
#include <string.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "recorder/inheritance.h"
#include "report/tables.h"

enum { NOT_OURS = UINT32_MAX };

struct extent header_shadow_segment(struct heap *heap, uint32_t fork_count, unsigned segment)
{
	uint64_t shadow =
		image_word(&heap->image, (uintptr_t)heap->guide.shadows + fork_count * WORD_BYTES);
	uint64_t start =
		shadow ? image_word(&heap->image, shadow + offsetof(struct shadow, segments) +
							  segment * WORD_BYTES) :
			 0;

	return (struct extent){ start,
				start ? start + segment_end(segment) - segment_start(segment) : 0 };
}

/* Reads from the shadow of the ledger that a tag is of. Returns false unless it is of this kind. */
static bool read_shadow(struct heap *heap, uint64_t tag, ref at, enum record_kind kind,
			void *record, size_t bytes)
{
	size_t offset = (size_t)at * LEDGER_UNIT_BYTES;
	uint64_t start =
		at < TAG_ID_RANGE ?
			header_shadow_segment(heap, tag_fork_count(tag), segment_of(offset)).start :
			0;

	if (start)
		image_read(&heap->image, start + offset - segment_start(segment_of(offset)), record,
			   bytes);
	return start && ((const struct record *)record)->kind == kind;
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
	struct bucket bucket;

	if (!read_shadow(heap, tag, (uint32_t)tag % TAG_ID_RANGE, RECORD_BUCKET, &bucket,
			 sizeof(bucket)))
		return heap->ledger.header->knows_inherited ? NOT_OURS : 0;
	const struct record *record =
		view_find(&heap->ledger,
			  inheritance_heir(tag_fork_count(heap->guide.tag_bias), bucket.heir).at,
			  RECORD_INHERITED);

	return record ? origin_named(heap, record->key[INHERITED_POOL],
				     record->key[INHERITED_EVENT]) :
			NOT_OURS;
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

/* The handle that this process has for a stack of an ancestor's. */
static struct stack_handle inherited_stack(struct heap *heap, uint64_t tag,
					   struct stack_handle handle)
{
	struct {
		struct stack stack;
		struct stack_usage usage;
	} record;

	if (!read_shadow(heap, tag, handle.at, RECORD_STACK, &record, sizeof(record)) ||
	    record.usage.generation != handle.generation)
		return (struct stack_handle){ 0 };
	return inheritance_heir(tag_fork_count(heap->guide.tag_bias), record.usage.heir);
}

static uint64_t fixed_period_bytes(const struct heap *heap)
{
	const char *stacks = table_variable(heap->snapshot, "heapledger_stacks");

	return stacks ? strtoull(stacks, NULL, 10) : 0;
}

/* Fills in the size, the stack and the weight of a sampled block. */
static bool decode_sample(struct heap *heap, struct header header, struct header_facts *facts)
{
	uint64_t address = header.size & MAX_BLOCK_BYTES;
	struct sample sample = { .size = header_short_size(&header),
				 .period_shift = PERIOD_OF_EVERY_BLOCK,
				 .stack = header_handle(&header),
				 .key = 1 };

	if (!(header.size & SIZE_HAS_HANDLE))
		image_read(&heap->image, address, &sample, sizeof(sample));
	if (!(header.tag & TAG_SPECIAL) || !sample.key ||
	    (!(header.size & SIZE_HAS_HANDLE) && address % WORD_BYTES))
		return false;
	facts->bytes = sample.size;
	facts->age_seconds =
		sample.birth_ns ? (float)(heap->monotonic_ns - sample.birth_ns) / 1e9F : 0;
	if (!sample.stack.at)
		return sample.is_in_own_arena;
	struct stack_handle handle = is_inherited(heap, header.tag) ?
					     inherited_stack(heap, header.tag, sample.stack) :
					     sample.stack;
	const struct stack *stack = view_find(&heap->ledger, handle.at, RECORD_STACK);
	uint64_t period_bytes = sample_period_bytes(
		sample.period_shift,
		sample.period_shift == PERIOD_OF_OPTION ? fixed_period_bytes(heap) : 0);

	facts->stack_id = stack && stack->id > 0 &&
					  view_stack_usage(&heap->ledger, stack)->generation ==
						  handle.generation ?
				  stack->id :
				  0;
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
					.is_counted = tag != TAG_MAGIC,
					.is_inherited = is_inherited(heap, tag) };
	/* The library's caches have tags too, each after an address in a module's code. */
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
