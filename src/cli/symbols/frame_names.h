/* Makes a frame's names out of untrusted text. All are valid UTF-8, and are kept in the arena. */
#pragma once

#include "base/arena.h"
#include "report/frame.h"

/* Cut to a sensible length. NULL and "" give NULL. */
const char *frame_valid_text(struct arena *arena, const char *text);

/* The symbol and the file may be NULL. */
struct frame frame_of_symbol(struct arena *arena, const char *symbol, const char *file, int line);

/* From a line of a perf map, which node and Python end with the file. NULL gives no names. */
struct frame frame_of_perf_map(struct arena *arena, const char *name);

/* Gives `to` the names of `from`, and a copy of each frame that `from` was inlined into. */
void frame_copy_names(struct arena *arena, struct frame *to, const struct frame *from,
		      bool full_names);
