#include "ledger/records.h"

#include "base/os.h"

void ledger_mark_degraded(struct ledger *ledger, enum degraded_flag degraded_flag)
{
	if (!(ledger->view.header->degraded_flags & degraded_flag))
		ledger->view.header->degraded_flags |= degraded_flag;
}

/* After a failure it rests for a second, or a full ledger would cost a system call in every call.
 */
static bool grow(struct ledger *ledger, size_t end_bytes)
{
	int64_t until_ns = ledger->full_until_ns;

	if (until_ns && os_clock_ns(CLOCK_MONOTONIC_COARSE) < until_ns)
		return false;
	if (end_bytes <= LEDGER_MAX_BYTES && ledger->grow(ledger, end_bytes))
		return true;
	ledger_mark_degraded(ledger, DEGRADED_FULL);
	ledger->full_until_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE) + NS_PER_SECOND;
	return false;
}

ref ledger_reserve(struct ledger *ledger, enum record_kind kind, size_t extra_bytes)
{
	_Atomic ref *used = &ledger->view.header->used;
	size_t bytes = ROUND_UP(view_record_bytes(kind) + extra_bytes, LEDGER_UNIT_BYTES);

	for (ref before = *used;;) {
		size_t offset = (size_t)before * LEDGER_UNIT_BYTES;

		if (segment_of(offset) != segment_of(offset + bytes - 1))
			offset = segment_end(segment_of(offset));
		if (!grow(ledger, offset + bytes))
			return 0;
		if (!atomic_compare_exchange_weak(used, &before,
						  (ref)((offset + bytes) / LEDGER_UNIT_BYTES)))
			continue;
		ref at = (ref)(offset / LEDGER_UNIT_BYTES);

		((struct record *)ledger_at(ledger, at))->kind = kind;
		ledger_touch(ledger, 0, offsetof(struct ledger_header, degraded_flags));
		return at;
	}
}

void ledger_publish(struct ledger *ledger, ref at)
{
	struct record *record = ledger_at(ledger, at);
	_Atomic ref *newest = &ledger->view.header->newest[record->kind];
	ref older = *newest;

	do {
		record->older = older;
		record->serial =
			older ? ((struct record *)ledger_at(ledger, older))->serial + 1 : 0;
		ledger_touch(ledger, at, view_record_bytes(record->kind));
	} while (!atomic_compare_exchange_weak(newest, &older, at));
	ledger_touch(ledger, 0, offsetof(struct ledger_header, degraded_flags));
}

ref ledger_add_record(struct ledger *ledger, enum record_kind kind)
{
	ref at = ledger_reserve(ledger, kind, 0);

	if (at)
		ledger_publish(ledger, at);
	return at;
}

static _Atomic ref *spare_link_of(const void *ledger, ref at)
{
	return &((struct record *)ledger_at(ledger, at))->branch[0];
}

ref ledger_take_spare(struct ledger *ledger, struct spare_list *list)
{
	return spare_take(list, spare_link_of, ledger);
}

void ledger_give_spare(struct ledger *ledger, struct spare_list *list, ref at)
{
	spare_give(list, at, spare_link_of(ledger, at));
}
