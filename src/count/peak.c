#include "count/peak.h"

#include "base/os.h"

void peak_note(struct ledger *ledger)
{
	struct ledger_header *header = ledger->view.header;

	atomic_store_explicit(&header->high_ns, os_clock_ns(CLOCK_REALTIME_COARSE),
			      memory_order_relaxed);
	atomic_store_explicit(&header->high_realloc_bytes, 0, memory_order_relaxed);
	/* This need not be an atomic add, since it matters only that the number changes. */
	atomic_store_explicit(&header->peak_number, header->peak_number + 1, memory_order_release);
}

void peak_share_level(struct ledger *ledger)
{
	const struct row *row = ledger->global_row;
	int64_t level_bytes = row->reserved.of[BYTES], room_bytes = row->alloc_capacity.of[BYTES];

	ledger->extension->shared_level_bytes = level_bytes;
	ledger->extension->peak_bytes = level_bytes + (room_bytes > 0 ? room_bytes : 0);
	ledger->extension->has_shared_level = ledger->shares_level = true;
	ledger->notes_each_peak = true;
}

void peak_after_alloc(struct ledger *ledger, int64_t unused_bytes, amount block)
{
	struct extension *extension = ledger->extension;

	if (ledger->shares_level) {
		if (counter_raise(&extension->peak_bytes,
				  counter_add(&extension->shared_level_bytes, block[BYTES])))
			peak_note(ledger);
		return;
	}
	int64_t level_bytes = ledger->global_row->reserved.of[BYTES] - unused_bytes;

	if (level_bytes > counter_load(&extension->peak_bytes)) {
		atomic_store_explicit(&extension->peak_bytes, level_bytes, memory_order_relaxed);
		peak_note(ledger);
	}
}

void peak_restart(struct ledger *ledger, int64_t unused_bytes)
{
	if (ledger->notes_each_peak && !ledger->shares_level)
		ledger->extension->peak_bytes =
			ledger->global_row->reserved.of[BYTES] - unused_bytes;
}
