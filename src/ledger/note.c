#include "ledger/note.h"

#include <string.h>

#include "base/os.h"

static struct note *find(const struct ledger_view *view, enum note_kind kind, const char *name)
{
	struct note *note;

	view_each(view, RECORD_NOTE, note)
		if (note->record.key[NOTE_KIND] == kind &&
		    !strncmp(note->name, name, NOTE_NAME_BYTES - 1))
			return note;
	return NULL;
}

static void fill(struct note *note, const char *text, size_t length)
{
	note->text[length] = '\0';
	memcpy(note->text, text, length);
	note->time_ns = os_clock_ns(CLOCK_REALTIME);
}

static void add(struct ledger *ledger, enum note_kind kind, const char *name, const char *text,
		size_t length)
{
	size_t capacity = ROUND_UP(length + 1, LEDGER_UNIT_BYTES);
	ref at = ledger_reserve(ledger, RECORD_NOTE, capacity);

	if (!at)
		return;
	struct note *note = ledger_at(ledger, at);

	note->record.key[NOTE_KIND] = kind;
	note->record.key[NOTE_CAPACITY] = (uint32_t)capacity;
	memcpy(note->name, name, strnlen(name, NOTE_NAME_BYTES - 1));
	fill(note, text, length);
	ledger_publish(ledger, at);
}

/* Under the registry lock, which it releases. */
static void set_and_unlock(struct ledger *ledger, enum note_kind kind, const char *name,
			   const char *text)
{
	size_t length = strnlen(text, NOTE_TEXT_BYTES - 1);
	struct note *note = find(&ledger->view, kind, name);

	if (note && length < note->record.key[NOTE_CAPACITY]) {
		fill(note, text, length);
	} else {
		if (note)
			note->name[0] = '\0';
		add(ledger, kind, name, text, length);
	}
	lock_release(&ledger->registry_lock);
}

void note_set(struct ledger *ledger, enum note_kind kind, const char *name, const char *text)
{
	lock_take(&ledger->registry_lock);
	set_and_unlock(ledger, kind, name, text);
}

bool note_try_set(struct ledger *ledger, enum note_kind kind, const char *name, const char *text)
{
	if (!lock_try(&ledger->registry_lock) &&
	    !lock_take_within(&ledger->registry_lock, NS_PER_SECOND / 20))
		return false;
	set_and_unlock(ledger, kind, name, text);
	return true;
}

void note_get(const struct ledger_view *view, enum note_kind kind, const char *name,
	      char text[NOTE_TEXT_BYTES])
{
	const struct note *note = find(view, kind, name);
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
