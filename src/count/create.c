#include "count/create.h"

#include <string.h>

#include "base/os.h"
#include "count/bucket.h"
#include "count/peak.h"
#include "ledger/registry.h"

/* The precision in blocks is the precision in bytes, divided by this. */
enum { BYTES_PER_BLOCK = 64 };

void ledger_note_wall_clock(struct ledger_header *header)
{
	int64_t wall_ns = os_clock_ns(CLOCK_REALTIME_COARSE);

	header->clock_offset_ns = wall_ns - os_clock_ns(CLOCK_MONOTONIC_COARSE);
}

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
	header->extension = ledger_reserve(ledger, RECORD_EXTENSION, 0);
	ledger->extension = ledger_at(ledger, header->extension);
	ledger_note_wall_clock(header);
	header->last_active_ns = header->open_epoch_ns = os_clock_ns(CLOCK_MONOTONIC_COARSE);
	if (header->degraded_flags)
		return false;
	memcpy(header->magic, LEDGER_MAGIC, sizeof(header->magic));
	return true;
}

amount ledger_live(const struct ledger *ledger)
{
	const struct bucket *bucket;
	const struct thread *thread;
	amount live = NOTHING;

	view_each(&ledger->view, RECORD_BUCKET, bucket)
		live += bucket_level(bucket);
	view_each(&ledger->view, RECORD_THREAD, thread)
		for (int i = 0; i < THREAD_BATCHES; i++)
			live -= amount_load(&thread->batches[i].sum);
	return amount_max(live, NOTHING);
}

void ledger_allow_windows(struct ledger *ledger)
{
	enum { WINDOW_BYTES = 64 << 10 };

	ledger->precision = (amount){ WINDOW_BYTES / BYTES_PER_BLOCK, WINDOW_BYTES };
	ledger->at_second_thread = ENDS_WINDOWS;
	ledger->notes_each_peak = true;
	ledger->view.header->has_windows = true;
}

void ledger_keep_exact_peak(struct ledger *ledger)
{
	ledger->notes_each_peak = true;
	if (__libc_single_threaded)
		ledger->at_second_thread = SHARES_LEVEL;
	else
		peak_share_level(ledger);
}
