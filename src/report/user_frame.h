/* Tells whose code a frame is, from its names. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "report/frame.h"

/*
 * A native function may be mangled or readable, with or without a return type and arguments. A
 * native frame of which nothing is known is the application's.
 */
enum frame_role frame_role_of(const struct frame *frame);

/* Whether the file's name begins with one of the words, each of which ends in a space. */
bool module_is(const struct module_row *module, const char *beginnings);

/* The C, C++ or Rust standard library, the loader or an allocator. NULL is none of them. */
bool module_is_library(const struct module_row *module);

/* The interpreter, and not an extension module such as numpy or mmap. NULL is not. */
static inline bool module_is_python(const struct module_row *module)
{
	return module_is(module, "python libpython ");
}

enum { FRAME_ADDRESS_BYTES = 300 };

/* The frame's function; or else "module+0xOFFSET", in `buffer`. */
const char *frame_function(const struct frame *frame, char buffer[FRAME_ADDRESS_BYTES]);
