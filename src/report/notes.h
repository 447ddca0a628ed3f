/* The parts of a snapshot that are not counted: warnings, variables and profiles. */
#pragma once

#include "ledger/view.h"
#include "report/snapshot.h"

/* A copy, as valid UTF-8, of at most `limit` bytes of text in the ledger. */
const char *notes_copy_text(struct snapshot *snapshot, const char *text, size_t limit);

/* If memory runs out, it sets the `failed` flag of the snapshot's arena. */
void notes_read(struct snapshot *snapshot, const struct ledger_view *view);

/* There is room for SPARE_WARNINGS of these after notes_read. The text is not copied. */
enum { SPARE_WARNINGS = 8 };
void notes_add_warning(struct snapshot *snapshot, const char *text);
