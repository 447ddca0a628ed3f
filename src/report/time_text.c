#include "report/time_text.h"

#include <string.h>

#include "base/writer.h"

enum { CLOCK_OFFSET = 11, CLOCK_LENGTH = 8 };

bool time_text_has_reason(const struct snapshot *snapshot, const char *reason)
{
	return snapshot->reason && !strcmp(snapshot->reason, reason);
}

/* A dead ledger does not know when its process died, but may know when that was last active. */
const char *time_text_of_title(const struct snapshot *snapshot)
{
	return time_text_has_reason(snapshot, "dead") ?
		       snapshot_global(snapshot)->last_active_time :
		       snapshot->time;
}

struct phrase time_text_clock(const struct snapshot *snapshot, const char *time)
{
	const char *day =
		time_text_of_title(snapshot) ? time_text_of_title(snapshot) : snapshot->time;
	struct phrase phrase = { "?" };

	if (!time || strlen(time) < CLOCK_OFFSET + CLOCK_LENGTH)
		return phrase;
	bool today = time != day && day && !strncmp(time, day, CLOCK_OFFSET);

	memcpy(phrase.text, time + (today ? CLOCK_OFFSET : 0),
	       CLOCK_LENGTH + (today ? 0 : CLOCK_OFFSET));
	if (!today)
		phrase.text[CLOCK_OFFSET - 1] = ' ';
	return phrase;
}

/* The milliseconds since midnight of "2026-01-31T12:00:59.123Z", or -1. */
static long time_of_day_ms(const char *time)
{
	/* By how much each place multiplies what came before it. */
	static const int bases[] = { 10, 10, 0, 6, 10, 0, 6, 10, 0, 10, 10, 10 };
	long ms = 0;

	if (!time || strlen(time) < CLOCK_OFFSET + ARRAY_LENGTH(bases))
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(bases); i++)
		if (bases[i])
			ms = ms * bases[i] + (time[CLOCK_OFFSET + i] - '0');
	return ms;
}

/* A sample that was taken for this snapshot is a moment older than it. */
static bool is_earlier(const struct snapshot *snapshot, const char *time)
{
	enum { MOMENT_MS = 100 };
	long sample_ms = time_of_day_ms(time), snapshot_ms = time_of_day_ms(snapshot->time);

	return sample_ms < 0 || snapshot_ms < 0 ||
	       strncmp(time, snapshot->time, CLOCK_OFFSET) != 0 ||
	       snapshot_ms - sample_ms > MOMENT_MS;
}

struct phrase time_text_if_earlier(const struct snapshot *snapshot, const char *time)
{
	struct phrase phrase = { "" };

	if (is_earlier(snapshot, time))
		writer_print(phrase.text, sizeof(phrase.text), " (at %s)",
			     time_text_clock(snapshot, time).text);
	return phrase;
}
