#include "report/notes.h"

#include <string.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/sort.h"
#include "ledger/records.h"
#include "report/tables.h"

/* More than a program ever writes. */
enum { MAX_NOTES = 128 };

static const struct {
	enum degraded_flag degraded_flag;
	int limit;
	const char *text;
} degraded_texts[] = {
	{ DEGRADED_THREADS, LIMIT_THREADS,
	  "threads were alive at once: the further ones have no rows, and their blocks count as orphans" },
	{ DEGRADED_POOLS, LIMIT_POOLS, "pools: the further ones count as " OVERFLOW_NAME },
	{ DEGRADED_EVENTS, LIMIT_EVENTS, "events: the further ones count as " OVERFLOW_NAME },
	{ DEGRADED_ACCOUNTS, LIMIT_ACCOUNTS, "accounts: the further ones count as " OVERFLOW_NAME },
	{ DEGRADED_FULL, 0,
	  "the ledger could not grow (its size limit, a full HEAPLEDGER_DIR, or RLIMIT_AS): only the global total is exact" },
	{ DEGRADED_REENTERED, 0,
	  "a signal handler used the heap while it interrupted the allocator: some blocks are in the wrong rows" },
	{ DEGRADED_UNCOUNTED, 0,
	  "heapledger ran out of memory, and some page-aligned blocks were not counted" },
	{ DEGRADED_SAMPLES, 0,
	  "some blocks are in no call stack, because heapledger ran out of memory or a thread was stopped while it held a lock" },
	{ DEGRADED_MAPPINGS, 0,
	  "some calls of mmap or munmap could not be recorded (over 262,144 mappings, a full ledger, or hundreds in one signal handler), so the mappings are not exact" },
	{ DEGRADED_EXIT_PROFILE, 0,
	  "no heap profile was written at this exit, since a signal handler may have cut the allocator short: flush one beforehand, or leave by exit() outside any handler" },
};

const char *notes_copy_text(struct snapshot *snapshot, const char *text, size_t limit)
{
	size_t length = strnlen(text, limit), capacity = strlen("\\xNN") * length + 1;
	char *copy = arena_array(&snapshot->arena, capacity, 1);

	if (!copy)
		return "";
	struct writer out = writer_fixed(copy, capacity);

	escape_utf8(&out, text, length);
	return copy;
}

static void add_degraded_warnings(struct snapshot *snapshot, uint32_t degraded_flags)
{
	char text[256];

	for (size_t i = 0; i < ARRAY_LENGTH(degraded_texts); i++) {
		struct writer out = writer_fixed(text, sizeof(text));

		if (!(degraded_flags & degraded_texts[i].degraded_flag))
			continue;
		if (degraded_texts[i].limit)
			writer_format(&out, "more than %s ",
				      human_count(degraded_texts[i].limit).text);
		writer_text(&out, degraded_texts[i].text);
		snapshot->warnings[snapshot->warning_count++] = arena_text(&snapshot->arena, text);
	}
}

/* Variables by name; the rest as they were written. */
static bool listed_before(const void *first, const void *second)
{
	const struct note *a = first, *b = second;
	uint32_t kind = a->record.key[NOTE_KIND];

	if (kind != b->record.key[NOTE_KIND])
		return kind < b->record.key[NOTE_KIND];
	if (kind == NOTE_VARIABLE)
		return strncmp(a->name, b->name, NOTE_NAME_BYTES) < 0;
	return a->time_ns < b->time_ns;
}

static void add_note(struct snapshot *snapshot, const struct ledger_view *view,
		     const struct note *note)
{
	const char *text = notes_copy_text(snapshot, note->text, view_note_capacity(view, note));
	uint32_t kind = note->record.key[NOTE_KIND];

	if (kind == NOTE_WARNING && *text)
		snapshot->warnings[snapshot->warning_count++] = text;
	else if (kind == NOTE_VARIABLE)
		*(struct variable_row *)table_add(snapshot, TABLE_VARIABLES) =
			(struct variable_row){ notes_copy_text(snapshot, note->name,
							       NOTE_NAME_BYTES),
					       *text ? text : NULL };
	else if (kind == NOTE_PROFILE)
		*(struct profile_row *)table_add(snapshot, TABLE_PROFILES) =
			(struct profile_row){ text, note->time_ns };
}

void notes_read(struct snapshot *snapshot, const struct ledger_view *view)
{
	struct arena *arena = &snapshot->arena;
	const void *notes[MAX_NOTES];
	const struct note *note;
	size_t count = 0;

	view_each(view, RECORD_NOTE, note)
		if (note->name[0] && count < MAX_NOTES)
			notes[count++] = note;
	sort_pointers(notes, count, listed_before);
	snapshot->warnings = arena_array(
		arena, count + ARRAY_LENGTH(degraded_texts) + SPARE_WARNINGS, sizeof(char *));
	table_reserve(snapshot, TABLE_VARIABLES, count);
	table_reserve(snapshot, TABLE_PROFILES, count);
	if (arena->failed)
		return;
	for (size_t i = 0; i < count; i++)
		add_note(snapshot, view, notes[i]);
	add_degraded_warnings(snapshot, view->header->degraded_flags);
}

void notes_add_warning(struct snapshot *snapshot, const char *text)
{
	if (snapshot->warnings)
		snapshot->warnings[snapshot->warning_count++] = text;
}
