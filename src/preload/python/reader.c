#include "preload/python/reader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memo.h"
#include "base/os.h"
#include "preload/python/lines.h"

enum {
	WORD = sizeof(uintptr_t),
	KNOWN_PAGES = 64,
	/* Only a damaged chain has more frames than this that matter. */
	MAX_FRAMES = 1024,
	MAX_TABLE_BYTES = 16 << 20,
	/* Values of a frame's owner. From ENTRY on, it is a mark on the native stack. */
	OWNER_GENERATOR = 1,
	OWNER_ENTRY = 3,
};

struct reader {
	const struct python *python;
	const struct python_layout *layout;
	const struct native_stack *native;
	uintptr_t readable_pages[KNOWN_PAGES];
};

static bool is_readable(struct reader *reader, uintptr_t address, size_t bytes)
{
	if (address < PAGE_BYTES || address > INTPTR_MAX)
		return false;
	for (uintptr_t page = address / PAGE_BYTES; page * PAGE_BYTES < address + bytes; page++) {
		uintptr_t *known = &reader->readable_pages[page % KNOWN_PAGES];

		if (*known != page && os_probe(page * PAGE_BYTES) != 0)
			return false;
		*known = page;
	}
	return true;
}

static void take_as_readable(struct reader *reader, uintptr_t address)
{
	reader->readable_pages[address / PAGE_BYTES % KNOWN_PAGES] = address / PAGE_BYTES;
}

/* A field of up to a word, or 0 if it cannot be read. */
static ALWAYS_INLINE uintptr_t field(struct reader *reader, uintptr_t base, size_t offset,
				     size_t bytes)
{
	uintptr_t value = 0;

	if (is_readable(reader, base + offset, bytes))
		__builtin_memcpy(&value, (const void *)(base + offset), bytes);
	return value;
}

static uintptr_t word(struct reader *reader, uintptr_t base, size_t offset)
{
	return field(reader, base, offset, WORD);
}

static int32_t integer(struct reader *reader, uintptr_t base, size_t offset)
{
	return (int32_t)field(reader, base, offset, sizeof(int32_t));
}

static bool has_type(struct reader *reader, uintptr_t object, uintptr_t type)
{
	return word(reader, object, reader->layout->header_bytes - WORD) == type;
}

/* Python keeps each byte of a path that is not UTF-8 as a surrogate, which is turned back here. */
static char *put_character(char *out, uint32_t character)
{
	if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
		*out++ = (char)character;
		return out;
	}
	int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;

	*out++ = (char)(0xff80 >> following | character >> 6 * following);
	while (following--)
		*out++ = (char)(0x80 | (character >> 6 * following & 0x3f));
	return out;
}

/* Of a text that is too long the end is kept, which tells most in a path and in a qualified name.
 */
static const char *read_string(struct reader *reader, uintptr_t string, char *text, size_t capacity)
{
	enum { KIND_MASK = 7, COMPACT = 8, ASCII = 16, LONGEST_UTF8 = 4 };
	const struct python_layout *layout = reader->layout;
	size_t length = word(reader, string, layout->header_bytes);
	uint32_t state = (uint32_t)integer(reader, string, layout->header_bytes + 2 * WORD) >>
			 layout->string.kind_bit;
	size_t unit = state & KIND_MASK, most = (capacity - 1) / (state & ASCII ? 1 :
								  unit == 1	? 2 :
										  LONGEST_UTF8);
	size_t kept = length < most ? length : most;
	uintptr_t at = string + (length - kept) * unit +
		       (state & ASCII ? layout->string.ascii_bytes : layout->string.compact_bytes);
	char *out = text;

	if (!has_type(reader, string, reader->python->string_type) || !(state & COMPACT) ||
	    (unit != 1 && unit != 2 && unit != 4) || !is_readable(reader, at, kept * unit))
		return "?";
	if (state & ASCII)
		out = mempcpy(text, (const void *)at, kept);
	else
		for (size_t i = 0; i < kept; i++)
			out = put_character(
				out, (uint32_t)cursor_unsigned(
					     &(struct cursor){ (const uint8_t *)at + i * unit,
							       (const uint8_t *)at + kept * unit,
							       false },
					     unit));
	*out = '\0';
	return text;
}

static uint32_t read_line(struct reader *reader, uintptr_t code, int64_t offset)
{
	const struct python_layout *layout = reader->layout;
	uintptr_t table = word(reader, code, layout->code.line_table);
	size_t bytes = word(reader, table, layout->header_bytes);
	const uint8_t *start = (const uint8_t *)(table + layout->header_bytes + 2 * (size_t)WORD);

	if (!has_type(reader, table, reader->python->bytes_type) || bytes > MAX_TABLE_BYTES ||
	    !is_readable(reader, (uintptr_t)start, bytes))
		return 0;
	int32_t line = python_line_at(layout->lines, (struct cursor){ start, start + bytes, false },
				      integer(reader, code, layout->code.first_line), offset);

	return line > 0 ? (uint32_t)line : 0;
}

/* The offset in bytes of the instruction that the frame is at. */
static int64_t read_offset(struct reader *reader, uintptr_t frame, uintptr_t code)
{
	const struct python_layout *layout = reader->layout;
	uintptr_t first = code + layout->code.bytes;

	if (layout->frame.position_unit)
		return (int64_t)integer(reader, frame, layout->frame.position) *
		       layout->frame.position_unit;
	/* The array of copies starts with its size. */
	if (layout->code.copies)
		first = word(reader, word(reader, code, layout->code.copies),
			     WORD * ((size_t)integer(reader, frame, layout->frame.copy_index) + 1));
	return (int64_t)(word(reader, frame, layout->frame.position) - first);
}

static unsigned owner_of(struct reader *reader, uintptr_t frame)
{
	return reader->layout->frame.owner ?
		       (unsigned)field(reader, frame, reader->layout->frame.owner, 1) :
		       0;
}

/* A dead code object's address is used again, so each address has a count of deaths, by its hash.
 */
static LARGE_DATA _Atomic uint32_t code_deaths[4096];
static void (*destroy_code)(uintptr_t code);

static _Atomic uint32_t *deaths_at(uintptr_t code)
{
	return &code_deaths[code / 16 % ARRAY_LENGTH(code_deaths)];
}

static ALWAYS_INLINE uint64_t hash_place(uint64_t hash, uintptr_t code, uintptr_t position)
{
	/* Only the outer step depends on the frames before, so the steps of a chain overlap. */
	return hash_add(hash ^ hash_add(0, code + ((uint64_t)*deaths_at(code) << 48)), position);
}

/* Frames that have not reached their first line are left out, as in Python's own tracebacks. */
static NOINLINE void visit_frame(struct reader *reader, uintptr_t frame, size_t native,
				 const struct python_visitor *visitor)
{
	const struct python_layout *layout = reader->layout;
	/* From 3.14, the low bits say how the reference is counted. */
	uintptr_t code = word(reader, frame, layout->frame.code) & -(uintptr_t)WORD;
	char function[PYTHON_FUNCTION_BYTES], file[PYTHON_FILE_BYTES];
	uint64_t place = hash_place(owner_of(reader, frame), code,
				    word(reader, frame, layout->frame.position));

	if (visitor->takes_known(place, native, visitor->context) ||
	    !has_type(reader, code, reader->python->code_type))
		return;
	int64_t offset = read_offset(reader, frame, code);

	if (layout->code.first_traceable && owner_of(reader, frame) != OWNER_GENERATOR &&
	    offset < INT64_C(2) * integer(reader, code, layout->code.first_traceable))
		return;
	visitor->take(
		&(struct python_frame){ read_string(reader, word(reader, code, layout->code.name),
						    function, sizeof(function)),
					read_string(reader, word(reader, code, layout->code.file),
						    file, sizeof(file)),
					read_line(reader, code, offset), native, place },
		visitor->context);
}

/* The native frame, from `index` on, whose memory has the address. */
static size_t frame_holding(const struct native_stack *native, size_t index, uintptr_t address)
{
	for (; index + 1 < native->depth; index++)
		if (address >= native->stack_pointers[index] &&
		    address < native->stack_pointers[index + 1])
			return index;
	return native->depth;
}

/*
 * The next call of the evaluation loop, from `index` on. The compiler moves the loop's rare paths
 * out of its symbol, so those are known by a caller that has been seen to call the loop.
 */
static size_t next_loop(const struct reader *reader, size_t index)
{
	static LARGE_DATA _Atomic uintptr_t callers[127];
	const struct native_stack *native = reader->native;

	for (; index + 1 < native->depth; index++) {
		uintptr_t caller = native->addresses[index + 1];
		_Atomic uintptr_t *known = &callers[caller % ARRAY_LENGTH(callers)];

		if (*known == caller)
			return index;
		if (native->addresses[index] - reader->python->loop_start <
		    reader->python->loop_bytes) {
			*known = caller;
			return index;
		}
	}
	return native->depth;
}

/* The frames that one call of the evaluation loop runs. */
struct call {
	size_t native;
	uintptr_t end;	  /* the first frame of the calls further out */
	uintptr_t cframe; /* of the next call out */
};

/* Finds the call that runs `frame`, which is the innermost of its frames. */
static void find_call(struct reader *reader, uintptr_t frame, size_t from, struct call *call)
{
	const struct python_layout *layout = reader->layout;

	if (layout->calls == CALLS_BY_CFRAME) {
		call->native = frame_holding(reader->native, from, call->cframe);
		call->cframe = word(reader, call->cframe, layout->thread.cframe + WORD);
		call->end = word(reader, call->cframe, layout->thread.cframe);
		return;
	}
	for (int i = 0; layout->calls == CALLS_BY_ENTRY_FRAME && frame && i < MAX_FRAMES &&
			owner_of(reader, frame) < OWNER_ENTRY;
	     i++)
		frame = word(reader, frame, layout->frame.previous);
	call->native = owner_of(reader, frame) >= OWNER_ENTRY ?
			       frame_holding(reader->native, from, frame) :
			       next_loop(reader, from);
	call->end = word(reader, frame, layout->frame.previous);
}

/*
 * Before 3.12, a thread's key stays with its first interpreter. In another, its state is found only
 * as the current one, which is that of whichever thread has the GIL.
 */
static uintptr_t state_of_thread(struct reader *reader, uintptr_t current)
{
	const struct python *python = reader->python;

	if (current && !reader->layout->thread.id)
		return current;
	if (current && python->newest_interpreter() != python->main_interpreter() &&
	    word(reader, current, reader->layout->thread.id) == pthread_self())
		return current;
	return python->own_state();
}

/* The thread that ends Python frees the others' states, so ask this after reading from one. */
static bool is_gone(const struct python *python, uintptr_t state, uintptr_t current)
{
	return !state || (state != current && python->is_finalizing());
}

static void count_death(uintptr_t code)
{
	++*deaths_at(code);
	destroy_code(code);
}

/* Another tool's destructor is left alone. It came later, and so calls ours. */
static void watch_code(const struct python *python)
{
	if (*python->code_destructor != python->destroy_code)
		return;
	destroy_code = python->destroy_code;
	*python->code_destructor = count_death;
}

/* Without a reader, the memory is trusted. */
static ALWAYS_INLINE uintptr_t link_of(struct reader *reader, uintptr_t base, size_t offset)
{
	return reader ? word(reader, base, offset) : *(const uintptr_t *)(base + offset);
}

static ALWAYS_INLINE uintptr_t innermost_of(struct reader *reader,
					    const struct python_layout *layout, uintptr_t state)
{
	uintptr_t frame = link_of(reader, state, layout->thread.frame);

	return layout->thread.has_cframe ? link_of(reader, frame, layout->thread.cframe) : frame;
}

bool python_read_frames(const struct python *python, const struct native_stack *native,
			const struct python_visitor *visitor)
{
	const struct python_layout *layout = python->layout;
	struct reader reader = { python, layout, native, { 0 } };
	uintptr_t current = python->current_state(), state = state_of_thread(&reader, current);
	bool trusts_links = native->was_hashed_quickly && state && state == current;

	if (trusts_links)
		take_as_readable(&reader, state + layout->thread.frame);
	for (size_t i = 0; trusts_links && i < native->depth; i++)
		take_as_readable(&reader, native->stack_pointers[i]);
	struct call call = { .cframe = word(&reader, state, layout->thread.frame) };
	uintptr_t frame = innermost_of(&reader, layout, state);

	if (is_gone(python, state, current))
		return false;
	watch_code(python);
	call.end = frame;
	for (size_t i = 0, from = 0; frame && i < visitor->most_frames; i++) {
		if (trusts_links)
			take_as_readable(&reader, frame + layout->frame.previous);
		if (frame == call.end) {
			find_call(&reader, frame, from, &call);
			from = call.native + 1;
		}
		if (owner_of(&reader, frame) < OWNER_ENTRY)
			visit_frame(&reader, frame, call.native, visitor);
		frame = word(&reader, frame, layout->frame.previous);
	}
	return state == current;
}

static ALWAYS_INLINE uint64_t hash_chain(struct reader *reader, const struct python_layout *layout,
					 uintptr_t frame, uint64_t hash)
{
	for (size_t i = 0; frame && i < MAX_FRAMES; i++) {
		uintptr_t code = link_of(reader, frame, layout->frame.code);
		uintptr_t position = link_of(reader, frame, layout->frame.position);

		hash = hash_place(hash, code, position);
		frame = link_of(reader, frame, layout->frame.previous);
	}
	return hash;
}

NOINLINE uint64_t python_hash_frames(const struct python *python, uint64_t hash)
{
	struct reader reader = { python, python->layout, NULL, { 0 } };
	uintptr_t current = python->current_state(), state = state_of_thread(&reader, current);
	uintptr_t frame = innermost_of(&reader, python->layout, state);

	return is_gone(python, state, current) ? hash :
						 hash_chain(&reader, python->layout, frame, hash);
}

/* With the GIL, the links between frames are as safe to follow as they are for tracemalloc. */
uint64_t python_hash_frames_quickly(const struct python *python, uint64_t hash)
{
	const struct python_layout *layout = python->layout;
	uintptr_t current = python->current_state();
	uintptr_t own = current && !layout->thread.id ? current : python->own_state();

	if (unlikely(!own || own != current))
		return own ? python_hash_frames(python, hash) : hash;
	return hash_chain(NULL, layout, innermost_of(NULL, layout, own), hash);
}
