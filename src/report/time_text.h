/* The times in a text summary. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "base/human.h"
#include "report/snapshot.h"

/* Whether the snapshot was taken on that occasion, such as "dead". */
bool time_text_has_reason(const struct snapshot *snapshot, const char *reason);

/* The time in the title, or NULL. For a dead process it is that of its last activity. */
const char *time_text_of_title(const struct snapshot *snapshot);

/* "12:00:59" for a time on the day that the title gives; otherwise with its date. */
struct phrase time_text_clock(const struct snapshot *snapshot, const char *time);

/* " (at 12:00:59)" for figures that were not read for this snapshot; otherwise nothing. */
struct phrase time_text_if_earlier(const struct snapshot *snapshot, const char *time);
