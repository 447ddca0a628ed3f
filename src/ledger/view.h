/* Finds records in a mapped ledger. Takes no lock and allocates nothing. */
#pragma once

#include <stddef.h>

#include "ledger/recorder_format.h"

/* The program maps its ledger in segments, each as large as all before it together. */
enum { FIRST_SEGMENT_SHIFT = 16, FIRST_SEGMENT_BYTES = 1 << FIRST_SEGMENT_SHIFT, SEGMENTS = 13 };

_Static_assert(FIRST_SEGMENT_BYTES << (SEGMENTS - 1) == LEDGER_MAX_BYTES, "segments fill a ledger");

struct ledger_view {
	struct ledger_header *header;
	size_t mapped_limit_bytes;
	_Atomic uintptr_t origins[SEGMENTS]; /* a segment's address, less its offset */
};

static ALWAYS_INLINE unsigned segment_of(size_t offset)
{
	return 63U - (unsigned)__builtin_clzl(offset | (FIRST_SEGMENT_BYTES - 1)) -
	       (FIRST_SEGMENT_SHIFT - 1);
}

static inline size_t segment_start(unsigned segment)
{
	return segment ? (size_t)FIRST_SEGMENT_BYTES << (segment - 1) : 0;
}

static inline size_t segment_end(unsigned segment)
{
	return (size_t)FIRST_SEGMENT_BYTES << segment;
}

/* This checks nothing, so it is only for refs that the program has made itself. */
static ALWAYS_INLINE void *view_at(const struct ledger_view *view, ref at)
{
	size_t offset = (size_t)at * LEDGER_UNIT_BYTES;

	return (void *)(atomic_load_explicit(&view->origins[segment_of(offset)],
					     memory_order_relaxed) +
			offset);
}

/* The reverse of view_at. */
ref view_ref_of(const struct ledger_view *view, const void *record);

/* Views a ledger that is mapped in one piece. Returns NULL, or why it is not a readable ledger. */
const char *view_open(struct ledger_view *view, void *memory, size_t bytes);

/* The record at `at` if it is whole, in bounds and of this kind; otherwise NULL. */
void *view_find(const struct ledger_view *view, ref at, enum record_kind kind);

/* Of a ledger that has none, this is all zero. */
const struct extension *view_extension(const struct ledger_view *view);
const struct stack_usage *view_stack_usage(const struct ledger_view *view,
					   const struct stack *stack);

/* The stack's next lane after `part`, which is the stack itself or a lane; or NULL. */
struct stack *view_next_lane(const struct ledger_view *view, const struct stack *part);

/* These walk the records of a kind, newest first. The walk ends early at a damaged record. */
void *view_newest(const struct ledger_view *view, enum record_kind kind);
void *view_older(const struct ledger_view *view, const struct record *record);

#define view_each(view, kind, item) \
	for ((item) = view_newest(view, kind); (item); (item) = view_older(view, &(item)->record))

/* For text at the end of a record: returns `capacity`, or 0 if that is out of bounds. */
size_t view_text_capacity(const struct ledger_view *view, const char *text, size_t capacity);

/* How many bytes of a note's text may be read. */
size_t view_note_capacity(const struct ledger_view *view, const struct note *note);

size_t view_record_bytes(enum record_kind kind);
