#include "ledger/view.h"

#include <string.h>

#include "ledger/recorder_format.h"

size_t view_record_bytes(enum record_kind kind)
{
	static const size_t sizes[RECORD_KINDS] = {
		[RECORD_BUCKET] = sizeof(struct bucket),
		[RECORD_THREAD_EVENT] = sizeof(struct thread_event),
		[RECORD_THREAD] = sizeof(struct thread),
		[RECORD_HANDOFF] = sizeof(struct handoff),
		[RECORD_ROUTE] = sizeof(struct route),
		[RECORD_ROW] = sizeof(struct row),
		[RECORD_ACCOUNT] = sizeof(struct account),
		[RECORD_NAME] = sizeof(struct name),
		[RECORD_NOTE] = sizeof(struct note),
		[RECORD_MODULE] = sizeof(struct module_record),
		[RECORD_STACK] = sizeof(struct stack),
		[RECORD_FRAMES] = sizeof(struct frame_block),
		[RECORD_FUNCTION] = sizeof(struct function_record),
		[RECORD_EXTENSION] = sizeof(struct extension),
		[RECORD_RANGE] = sizeof(struct range),
		[RECORD_INHERITED] = sizeof(struct inherited),
		[RECORD_TIMELINE] = sizeof(struct timeline),
		[RECORD_SERIES] = sizeof(struct series_record),
	};

	return sizes[kind];
}

ref view_ref_of(const struct ledger_view *view, const void *record)
{
	for (unsigned segment = 0; segment < SEGMENTS; segment++) {
		size_t offset = (uintptr_t)record - view->origins[segment];

		if (offset >= segment_start(segment) && offset < segment_end(segment))
			return (ref)(offset / LEDGER_UNIT_BYTES);
	}
	return 0;
}

const char *view_open(struct ledger_view *view, void *memory, size_t bytes)
{
	struct ledger_header *header = memory;

	if (bytes < sizeof(header->magic) ||
	    memcmp(header->magic, LEDGER_MAGIC, sizeof(header->magic)) != 0)
		return "it is not a ledger";
	if (bytes >= offsetof(struct ledger_header, state) && header->version > LEDGER_VERSION)
		return "its format is newer than this heapledger: upgrade to read it";
	if (bytes < sizeof(*header) || (size_t)header->used * LEDGER_UNIT_BYTES > bytes)
		return "the ledger is cut short";
	if (header->version < 1)
		return "the ledger's header is damaged";
	view->header = header;
	view->mapped_limit_bytes = bytes < LEDGER_MAX_BYTES ? bytes : LEDGER_MAX_BYTES;
	for (int i = 0; i < SEGMENTS; i++)
		view->origins[i] = (uintptr_t)memory;
	return NULL;
}

static size_t readable_bytes(const struct ledger_view *view)
{
	/* The program maps a segment before it counts any of it as used. */
	size_t used = (size_t)atomic_load(&view->header->used) * LEDGER_UNIT_BYTES;

	return used < view->mapped_limit_bytes ? used : view->mapped_limit_bytes;
}

void *view_find(const struct ledger_view *view, ref at, enum record_kind kind)
{
	size_t offset = (size_t)at * LEDGER_UNIT_BYTES;
	size_t end = offset + view_record_bytes(kind);

	if (offset < sizeof(struct ledger_header) || end > readable_bytes(view) ||
	    segment_of(offset) != segment_of(end - 1))
		return NULL;
	struct record *record = view_at(view, at);

	return record->kind == kind ? record : NULL;
}

const struct extension *view_extension(const struct ledger_view *view)
{
	static const struct extension none;
	const struct extension *extension =
		view_find(view, view->header->extension, RECORD_EXTENSION);

	return extension ? extension : &none;
}

const struct stack_usage *view_stack_usage(const struct ledger_view *view,
					   const struct stack *stack)
{
	static const struct stack_usage none;
	const struct stack_usage *usage = (const void *)(stack + 1);

	return view->header->extension &&
			       view_text_capacity(view, (const char *)usage, sizeof(*usage)) ?
		       usage :
		       &none;
}

/* Serials count down from the first lane on, so no damage can make the list a loop. */
struct stack *view_next_lane(const struct ledger_view *view, const struct stack *part)
{
	struct stack *lane =
		part->next_lane ? view_find(view, part->next_lane, RECORD_STACK) : NULL;

	if (!lane || !view_stack_usage(view, lane)->base)
		return NULL;
	return !view_stack_usage(view, part)->base || lane->record.serial < part->record.serial ?
		       lane :
		       NULL;
}

void *view_newest(const struct ledger_view *view, enum record_kind kind)
{
	return view_find(view, view->header->newest[kind], kind);
}

void *view_older(const struct ledger_view *view, const struct record *record)
{
	uint32_t kind = record->kind;

	if (kind >= RECORD_FRAMES || kind < RECORD_BUCKET)
		return NULL;
	struct record *older = view_find(view, record->older, kind);

	/* Serials count down, so no damage can make the list a loop. */
	return older && record->serial && older->serial == record->serial - 1 ? older : NULL;
}

size_t view_text_capacity(const struct ledger_view *view, const char *text, size_t capacity)
{
	size_t readable = readable_bytes(view);

	if (capacity > NOTE_TEXT_BYTES)
		return 0;
	for (int i = 0; i < SEGMENTS; i++) {
		size_t offset = (uintptr_t)text - view->origins[i];

		if (offset < readable && segment_of(offset) == (unsigned)i)
			return offset + capacity <= readable ? capacity : 0;
	}
	return 0;
}

size_t view_note_capacity(const struct ledger_view *view, const struct note *note)
{
	return view_text_capacity(view, note->text, note->record.key[NOTE_CAPACITY]);
}
