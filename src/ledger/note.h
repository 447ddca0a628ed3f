/* Text and allocator statistics that the program leaves in the ledger for its readers. */
#pragma once

#include "ledger/records.h"

/* Sets or replaces a note; too long a text is cut. */
void note_set(struct ledger *ledger, enum note_kind kind, const char *name, const char *text);

/* Copies a note's text, or "" if there is none. For any reader. */
void note_get(const struct ledger_view *view, enum note_kind kind, const char *name,
	      char text[NOTE_TEXT_BYTES]);

/* One writer at a time. */
void note_set_allocator_stats(struct ledger *ledger, const struct allocator_stats *stats);

/* Returns the latest complete statistics. Any reader may call it. */
struct allocator_stats note_get_allocator_stats(const struct ledger_view *view);

/* Returns statistics in which no figure is known. */
struct allocator_stats note_unknown_allocator_stats(void);
