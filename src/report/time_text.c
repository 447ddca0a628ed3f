#include "report/time_text.h"

#include <string.h>

#include "base/os.h"
#include "base/writer.h"

enum { CLOCK_OFFSET = 11, CLOCK_LENGTH = 8 };

/* A dead ledger does not know when its process died, but may know when that was last active. */
int64_t time_text_of_title(const struct snapshot *snapshot)
{
	return snapshot->reason == REASON_DEAD ? snapshot_global(snapshot)->last_active_ns :
						 snapshot->time_ns;
}

struct phrase time_text_date(int64_t time_ns)
{
	struct phrase phrase = human_time(time_ns);

	phrase.text[CLOCK_OFFSET - 1] = ' ';
	phrase.text[CLOCK_OFFSET + CLOCK_LENGTH] = '\0';
	return phrase;
}

struct phrase time_text_clock(const struct snapshot *snapshot, int64_t time_ns)
{
	const int64_t day_ns = 24 * 3600 * NS_PER_SECOND, title_ns = time_text_of_title(snapshot);
	struct phrase phrase = time_text_date(time_ns);

	if (!time_ns)
		return (struct phrase){ "?" };
	if (time_ns / day_ns == (title_ns ? title_ns : snapshot->time_ns) / day_ns)
		memmove(phrase.text, phrase.text + CLOCK_OFFSET, CLOCK_LENGTH + 1);
	return phrase;
}

struct phrase time_text_if_earlier(const struct snapshot *snapshot, int64_t time_ns)
{
	struct phrase phrase = { "" };

	/* A sample that was taken for this snapshot is a moment older than it. */
	if (time_ns < snapshot->time_ns - NS_PER_SECOND / 10)
		writer_print(phrase.text, sizeof(phrase.text), " (at %s)",
			     time_text_clock(snapshot, time_ns).text);
	return phrase;
}
