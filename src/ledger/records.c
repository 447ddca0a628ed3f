#include "ledger/records.h"

#include "base/os.h"

void ledger_mark_degraded(struct ledger *ledger, enum degraded_flag degraded_flag)
{
	if (!(ledger->view.header->degraded_flags & degraded_flag))
		ledger->view.header->degraded_flags |= degraded_flag;
}

bool ledger_is_full(const struct ledger *ledger)
{
	int64_t until_ns = ledger->full_until_ns;

	return until_ns && os_clock_ns(CLOCK_MONOTONIC_COARSE) < until_ns;
}

ref ledger_reserve(struct ledger *ledger, enum record_kind kind, size_t extra_bytes)
{
	struct ledger_header *header = ledger->view.header;
	size_t bytes = ROUND_UP(view_record_bytes(kind) + extra_bytes, LEDGER_UNIT_BYTES);
	size_t offset = (size_t)header->used * LEDGER_UNIT_BYTES;

	if (segment_of(offset) != segment_of(offset + bytes - 1))
		offset = (size_t)FIRST_SEGMENT_BYTES << segment_of(offset);
	if (ledger_is_full(ledger))
		return 0;
	if (offset + bytes > LEDGER_MAX_BYTES || !ledger->grow(ledger, offset + bytes)) {
		ledger_mark_degraded(ledger, DEGRADED_FULL);
		ledger->full_until_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE) + NS_PER_SECOND;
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

ref ledger_add_record(struct ledger *ledger, enum record_kind kind)
{
	if (ledger_is_full(ledger))
		return 0;
	lock_take(&ledger->registry_lock);
	ref at = ledger_reserve(ledger, kind, 0);

	if (at && kind != RECORD_FRAMES)
		ledger_publish(ledger, at);
	lock_release(&ledger->registry_lock);
	return at;
}
