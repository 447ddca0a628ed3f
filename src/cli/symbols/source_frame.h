/* The names of one address, whether they came from a binary, a JIT's map or a dump. */
#pragma once

#include "base/arena.h"

/* All text is valid UTF-8. What is not known is NULL, and an unknown line is 0. */
struct source_frame {
	const char *symbol;   /* as the linker knows it */
	const char *function; /* the short name */
	const char *full_function;
	const char *file;
	int line;
};

/* The functions that were inlined at the address, innermost first, and then the real one. */
struct source_frames {
	const struct source_frame *list;
	size_t count; /* at least 1 */
};

/* One frame, of which nothing is known. */
extern const struct source_frames source_frames_unknown;

/* Copies text from an untrusted file, cut to a sensible length. NULL and "" give NULL. */
const char *source_text_keep(struct arena *arena, const char *text);

/* The symbol and the file may be NULL. */
struct source_frame source_frame_of_symbol(struct arena *arena, const char *symbol,
					   const char *file, int line);

struct source_frames source_frames_copy(struct arena *arena, struct source_frames frames);
