#include "ledger/note.h"

#include <string.h>

#include "base/os.h"

static struct note *find_from(const struct ledger_view *view, struct note *note,
			      enum note_kind kind, const char *name)
{
	while (note && (note->record.key[NOTE_KIND] != kind ||
			strncmp(note->name, name, NOTE_NAME_BYTES - 1) != 0))
		note = view_older(view, &note->record);
	return note;
}

static void fill(struct note *note, const char *text, size_t length)
{
	note->text[length] = '\0';
	memcpy(note->text, text, length);
	note->time_ns = os_clock_ns(CLOCK_REALTIME);
}

static struct note *add(struct ledger *ledger, enum note_kind kind, const char *name,
			const char *text, size_t length)
{
	size_t capacity = ROUND_UP(length + 1, LEDGER_UNIT_BYTES);
	ref at = ledger_reserve(ledger, RECORD_NOTE, capacity);

	if (!at)
		return NULL;
	struct note *note = ledger_at(ledger, at);

	note->record.key[NOTE_KIND] = kind;
	note->record.key[NOTE_CAPACITY] = (uint32_t)capacity;
	memcpy(note->name, name, strnlen(name, NOTE_NAME_BYTES - 1));
	fill(note, text, length);
	ledger_publish(ledger, at);
	return note;
}

/* Of two threads that set a note at once, either may win, so the second need not wait. */
void note_set(struct ledger *ledger, enum note_kind kind, const char *name, const char *text)
{
	const struct ledger_view *view = &ledger->view;
	size_t length = strnlen(text, NOTE_TEXT_BYTES - 1);
	struct note *note = find_from(view, view_newest(view, RECORD_NOTE), kind, name);

	if (!note || length >= note->record.key[NOTE_CAPACITY]) {
		struct note *added = add(ledger, kind, name, text, length);

		for (note = added ? view_older(view, &added->record) : note;
		     (note = find_from(view, note, kind, name));)
			note->name[0] = '\0';
	} else if (!atomic_exchange(&note->record.key[NOTE_IS_BEING_WRITTEN], true)) {
		fill(note, text, length);
		note->record.key[NOTE_IS_BEING_WRITTEN] = false;
	}
}

void note_get(const struct ledger_view *view, enum note_kind kind, const char *name,
	      char text[NOTE_TEXT_BYTES])
{
	const struct note *note = find_from(view, view_newest(view, RECORD_NOTE), kind, name);
	size_t capacity = note ? view_note_capacity(view, note) : 0;
	size_t length = capacity ? strnlen(note->text, capacity - 1) : 0;

	if (length)
		memcpy(text, note->text, length);
	text[length] = '\0';
}

void note_set_allocator_stats(struct ledger *ledger, const struct allocator_stats *stats)
{
	struct ledger_header *header = ledger->view.header;

	header->allocator_stats[(header->allocator_stats_count + 1) % 2] = *stats;
	header->allocator_stats_count++;
	release_fence();
}

struct allocator_stats note_get_allocator_stats(const struct ledger_view *view)
{
	struct allocator_stats stats;
	uint32_t count;
	int tries = 4;

	do {
		count = view->header->allocator_stats_count;
		stats = view->header->allocator_stats[count % 2];
		acquire_fence();
	} while (count != view->header->allocator_stats_count && --tries);
	return stats;
}

struct allocator_stats note_unknown_allocator_stats(void)
{
	struct allocator_stats stats;

	memset(&stats, 0xff, sizeof(stats));
	stats.time_ns = stats.has_classes = 0;
	return stats;
}
