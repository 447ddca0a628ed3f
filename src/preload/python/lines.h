/* Decodes the line tables of code objects. CPython's own function for that may take a lock. */
#pragma once

#include "preload/python/layouts.h"
#include "preload/unwind/cursor.h"

/* The line of the instruction at a byte offset, or 0 if it has none. Safe with any bytes. */
int32_t python_line_at(enum python_lines format, struct cursor table, int32_t first_line,
		       int64_t offset);
