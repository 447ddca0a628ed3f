#include "ledger/records.h"

#include <string.h>

#include "count/bucket.h"
#include "ledger/registry.h"

/* The slack in blocks is the slack in bytes, divided by this. */
enum { BYTES_PER_BLOCK = 64 };

bool ledger_create(struct ledger *ledger, void *memory, ledger_grow_fn *grow,
		   int64_t precision_bytes)
{
	struct ledger_header *header = memory;

	*ledger = (struct ledger){
		.view = { header, LEDGER_MAX_BYTES, { (uintptr_t)memory } },
		.precision = { precision_bytes / BYTES_PER_BLOCK, precision_bytes },
		.grow = grow,
	};
	header->version = LEDGER_VERSION;
	header->precision_bytes = precision_bytes;
	header->used = sizeof(*header) / LEDGER_UNIT_BYTES;

	/* Made now, so that a full ledger still has somewhere to count. */
	ledger->overflow_pool = registry_name(ledger, NAME_POOL, OVERFLOW_NAME);
	ledger->overflow_event = registry_name(ledger, NAME_EVENT, OVERFLOW_NAME);
	ledger->overflow_bucket =
		bucket_common(ledger, ledger->overflow_pool, ledger->overflow_event);
	ledger->global_row = ledger_at(ledger, registry_row(ledger, SCOPE_GLOBAL, 0, 0));
	if (header->troubles)
		return false;
	memcpy(header->magic, LEDGER_MAGIC, sizeof(header->magic));
	return true;
}

void ledger_report_trouble(struct ledger *ledger, enum trouble trouble)
{
	if (!(ledger->view.header->troubles & trouble))
		ledger->view.header->troubles |= trouble;
}

ref ledger_reserve(struct ledger *ledger, enum record_kind kind, size_t extra_bytes)
{
	struct ledger_header *header = ledger->view.header;
	size_t bytes = ROUND_UP(view_record_bytes(kind) + extra_bytes, LEDGER_UNIT_BYTES);
	size_t offset = (size_t)header->used * LEDGER_UNIT_BYTES;

	if (segment_of(offset) != segment_of(offset + bytes - 1))
		offset = (size_t)FIRST_SEGMENT_BYTES << segment_of(offset);
	if (offset + bytes > LEDGER_MAX_BYTES || !ledger->grow(ledger, offset + bytes)) {
		ledger_report_trouble(ledger, TROUBLE_FULL);
		return 0;
	}
	ref at = (ref)(offset / LEDGER_UNIT_BYTES);
	struct record *record = ledger_at(ledger, at);

	record->kind = kind;
	atomic_store_explicit(&header->used, (ref)((offset + bytes) / LEDGER_UNIT_BYTES),
			      memory_order_release);
	return at;
}

void ledger_publish(struct ledger *ledger, ref at)
{
	struct record *record = ledger_at(ledger, at);
	_Atomic ref *newest = &ledger->view.header->newest[record->kind];

	record->older = *newest;
	if (record->older)
		record->serial = ((struct record *)ledger_at(ledger, record->older))->serial + 1;
	atomic_store_explicit(newest, at, memory_order_release);
}

amount ledger_live(const struct ledger *ledger)
{
	const struct bucket *bucket;
	const struct thread *thread;
	amount live = NOTHING;

	view_each(&ledger->view, RECORD_BUCKET, bucket)
		live += amount_load(&bucket->alloc) - amount_load(&bucket->free) -
			amount_load(&bucket->losses.by_others) -
			amount_load(&bucket->losses.orphans_freed);
	view_each(&ledger->view, RECORD_THREAD, thread)
		for (int i = 0; i < THREAD_CELLS; i++)
			live -= amount_load(&thread->cells[i].sum);
	return amount_max(live, NOTHING);
}
