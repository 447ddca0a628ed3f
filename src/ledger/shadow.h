/*
 * A shadow is a copy of a ledger in ordinary memory, which a child of fork inherits. A fork copies
 * only the pages that have changed since the last one. While it is under way, each thread copies
 * its own changes, so the child gets the figures of the very moment at which its memory was copied.
 * No thread waits for another.
 */
#pragma once

#include "base/os.h"
#include "ledger/view.h"

/* All zero at first. */
struct shadow {
	void *_Atomic segments[SEGMENTS];
	_Atomic bool is_current[LEDGER_MAX_BYTES / PAGE_BYTES]; /* by page of the ledger */
	_Atomic bool lacks_memory;
};

/* Copies the bytes at once if `forks_under_way` is not 0, and otherwise at the next fork. */
void shadow_note_change(struct shadow *shadow, const struct ledger_view *source, ref at,
			size_t bytes, const _Atomic uint32_t *forks_under_way);

/* Copies all that has changed. Call it after the fork has been counted as under way. */
void shadow_update(struct shadow *shadow, const struct ledger_view *source);

/* For the child. Its records may be torn, so read them as a reader would. */
struct ledger_view shadow_view(const struct shadow *shadow);
