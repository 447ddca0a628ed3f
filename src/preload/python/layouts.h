/*
 * Where each known build of CPython keeps what a stack needs. The numbers are offsets in bytes,
 * from that version's own headers, and are the same on x86-64 and AArch64.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How to tell which native call of the evaluation loop runs a Python frame. */
enum python_calls {
	CALLS_ONE_EACH,	      /* each frame has a call of its own */
	CALLS_BY_CFRAME,      /* each call links a _PyCFrame on the native stack */
	CALLS_BY_ENTRY_FRAME, /* each call links a frame without code on the native stack */
};

enum python_lines { LINES_LNOTAB, LINES_RANGES, LINES_LOCATIONS };

struct python_layout {
	enum python_calls calls;
	enum python_lines lines;
	uint8_t minor;
	bool is_free_threaded;

	uint8_t header_bytes; /* of a PyObject, which ends with its type */
	struct {
		uint8_t frame;	/* the innermost frame, or the _PyCFrame that has it */
		uint8_t cframe; /* if has_cframe, the place of the frame in that */
		bool has_cframe;
		uint8_t id; /* only where the current state is the process's, and not the thread's
			     */
	} thread;
	struct {
		uint8_t previous, code;
		uint8_t position;      /* a pointer to the instruction, or its index */
		uint8_t position_unit; /* in bytes for an index, and 0 for a pointer */
		uint8_t owner;
		uint8_t copy_index; /* which of the code's copies it runs, if threads have their own
				     */
	} frame;
	struct {
		uint8_t bytes; /* its type's tp_basicsize; the instructions follow, if they are
				  inline */
		uint8_t name, file, first_line, line_table, first_traceable, copies;
	} code;
	struct {
		uint8_t ascii_bytes, compact_bytes; /* the headers that the characters follow */
		uint8_t kind_bit;		    /* in its state; `compact` and `ascii` follow */
	} string;
	/* The smallest table of a dict's keys, which has a free list of its own. */
	struct {
		uint32_t bytes,
			shape; /* the shape is the three bytes after its count of references */
	} keys;
};

/* Returns NULL for a build that is not known. */
const struct python_layout *python_layout_of(unsigned minor, bool is_free_threaded);
