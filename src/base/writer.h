/* Builds a string without the heap or stdio. Safe in a signal handler. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"
#include "base/compiler.h"

struct writer {
	char *text; /* always terminated */
	size_t length;
	size_t capacity;
	struct arena *arena; /* where it grows; NULL for a fixed buffer */
	bool cut;	     /* something did not fit */
};

struct writer writer_fixed(char *buffer, size_t capacity);
struct writer writer_growing(struct arena *arena);

/* Makes room for so many more bytes, if the writer can grow. */
void writer_reserve(struct writer *writer, size_t length);

void writer_bytes(struct writer *writer, const char *bytes, size_t length);
void writer_text(struct writer *writer, const char *text);
void writer_repeat(struct writer *writer, char character, long times);

/* Knows %s, %c, %d, %u, %x and %%, with the flags - and 0, a width or *, and the sizes l and z. */
void writer_format(struct writer *writer, const char *format, ...) PRINTF_LIKE(2);
void writer_vformat(struct writer *writer, const char *format, va_list arguments);

/* Formats into a buffer. Returns false if the text had to be cut. */
bool writer_print(char *buffer, size_t capacity, const char *format, ...) PRINTF_LIKE(3);
