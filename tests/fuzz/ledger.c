/* Whatever a ledger file holds, reading it, printing it and resetting it end without a fault. */
#include <stdlib.h>
#include <string.h>

#include "fuzzer.h"
#include "ledger/note.h"
#include "ledger/request.h"
#include "outputs.h"
#include "report/reset.h"
#include "report/take.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot snapshot = { 0 };
	struct ledger_view view;
	char answer[NOTE_TEXT_BYTES];
	void *copy;

	/* Aligned as a mapping is, and of the exact size, so that any read past the end is seen. */
	if (posix_memalign(&copy, LEDGER_UNIT_BYTES, size))
		return 0;
	memcpy(copy, data, size);
	if (!view_open(&view, copy, size)) {
		if (!snapshot_take(&snapshot, &view, REASON_DEAD))
			write_outputs(&snapshot);
		note_get(&view, NOTE_ANSWER, ANSWER_PROFILE, answer);
		request_post(&view, REQUEST_ALLOCATOR_STATS);
		view.header->reset_turn &= ~1U; /* or it would only wait a second first */
		reset_ledger(&view, &snapshot.arena);
	}
	snapshot_release(&snapshot);
	free(copy);
	return 0;
}
