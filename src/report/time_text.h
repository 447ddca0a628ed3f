/* The times in a text summary. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "base/human.h"
#include "report/snapshot.h"

/* The time in the title, or 0. For a dead process it is that of its last activity. */
int64_t time_text_of_title(const struct snapshot *snapshot);

/* "2026-01-31 12:00:59" */
struct phrase time_text_date(int64_t time_ns);

/* "12:00:59" for a time on the day that the title gives; otherwise with its date. */
struct phrase time_text_clock(const struct snapshot *snapshot, int64_t time_ns);

/* " (at 12:00:59)" for figures that were not read for this snapshot; otherwise nothing. */
struct phrase time_text_if_earlier(const struct snapshot *snapshot, int64_t time_ns);
