#include "ledger/shadow.h"

#include <string.h>
#include <sys/mman.h>

#include "base/os.h"

/* A fork copies an entry for each page, so a large segment asks for huge ones. */
static char *map_segment(struct shadow *shadow, unsigned segment)
{
	enum { LARGE_BYTES = 4 << 20 };
	size_t bytes = segment_end(segment) - segment_start(segment);
	bool is_new = !shadow->segments[segment];
	char *start = os_map_once(&shadow->segments[segment], bytes, false);

	if (is_new && start && bytes >= LARGE_BYTES)
		os_call(SYS_madvise, start, bytes, MADV_HUGEPAGE);
	return start;
}

/*
 * Two threads may copy one word, and the one with the older value may store it last. So each looks
 * at the source again after its store.
 */
static void copy(struct shadow *shadow, const struct ledger_view *source, size_t offset,
		 size_t bytes)
{
	unsigned segment = segment_of(offset);
	char *start = map_segment(shadow, segment);
	const _Atomic uint64_t *from = view_at(source, (ref)(offset / LEDGER_UNIT_BYTES));

	if (!start) {
		shadow->lacks_memory = true;
		return;
	}
	_Atomic uint64_t *to = (void *)(start + (offset - segment_start(segment)));

	if (bytes == PAGE_BYTES && !to[0]) {
		memcpy((void *)to, (const void *)from, bytes);
		atomic_thread_fence(memory_order_seq_cst);
	}
	for (size_t i = 0; i < ROUND_UP(bytes, sizeof(*to)) / sizeof(*to); i++)
		for (uint64_t word; to[i] != (word = from[i]);)
			to[i] = word;
}

static void mark_changed(struct shadow *shadow, size_t offset, size_t bytes)
{
	for (size_t page = offset / PAGE_BYTES; page <= (offset + bytes - 1) / PAGE_BYTES; page++)
		if (shadow->is_current[page])
			shadow->is_current[page] = false;
}

void shadow_note_change(struct shadow *shadow, const struct ledger_view *source, ref at,
			size_t bytes, const _Atomic uint32_t *forks_under_way)
{
	mark_changed(shadow, (size_t)at * LEDGER_UNIT_BYTES, bytes);
	if (*forks_under_way)
		copy(shadow, source, (size_t)at * LEDGER_UNIT_BYTES, bytes);
	else /* A whole fork may have come and gone since the first mark. */
		mark_changed(shadow, (size_t)at * LEDGER_UNIT_BYTES, bytes);
}

/* The fast paths change buckets and batches without saying so. */
static void copy_sums(struct shadow *shadow, const struct ledger_view *source)
{
	for (ref at = source->header->newest[RECORD_BUCKET]; at;) {
		const struct bucket *bucket = view_at(source, at);

		copy(shadow, source, (size_t)at * LEDGER_UNIT_BYTES,
		     offsetof(struct bucket, generation));
		at = bucket->record.older;
	}
	for (ref at = source->header->newest[RECORD_THREAD]; at;) {
		const struct thread *thread = view_at(source, at);

		if (thread->has_batches)
			copy(shadow, source, (size_t)at * LEDGER_UNIT_BYTES, sizeof(*thread));
		at = thread->record.older;
	}
}

/* The header comes first, so every record that it names is in a page that is still to be copied. */
void shadow_update(struct shadow *shadow, const struct ledger_view *source)
{
	if (shadow->lacks_memory)
		shadow->lacks_memory = false;
	copy(shadow, source, 0, sizeof(*source->header));
	size_t pages =
		ROUND_UP((size_t)source->header->used * LEDGER_UNIT_BYTES, PAGE_BYTES) / PAGE_BYTES;

	for (size_t page = 0; page < pages && !shadow->lacks_memory; page++) {
		if (shadow->is_current[page])
			continue;
		copy(shadow, source, page * PAGE_BYTES, PAGE_BYTES);
		shadow->is_current[page] = !shadow->lacks_memory;
	}
	copy_sums(shadow, source);
}

struct ledger_view shadow_view(const struct shadow *shadow)
{
	struct ledger_view view = { .header = shadow->segments[0] };

	for (unsigned i = 0; i < SEGMENTS && shadow->segments[i]; i++) {
		view.origins[i] = (uintptr_t)shadow->segments[i] - segment_start(i);
		view.mapped_limit_bytes = segment_end(i);
	}
	return view;
}
