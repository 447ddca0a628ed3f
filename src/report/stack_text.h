/* Call stacks in words. Uses no heap, and is safe in a signal handler. */
#pragma once

#include "base/human.h"
#include "report/line_ranking.h"
#include "report/paragraph.h"

enum { STACK_LABEL_BYTES = 1024 };

/* These four write names as they are, so their text must be escaped for a terminal. */
/* "session.c:88", or nothing. */
void stack_text_source(struct writer *out, const char *file, int64_t line);
/* "session_open session.c:88", or "server+0x1234". */
void stack_text_frame(struct writer *out, const struct frame *frame);
/* The same for the frame that is charged. */
void stack_text_label(struct writer *out, const struct snapshot *snapshot,
		      const struct call_stack *stack);
/* The stack's pool; for std::thread, followed by the thread's function if that is known. */
void stack_text_pool(struct writer *out, const struct snapshot *snapshot,
		     const struct call_stack *stack);

/* One line for each of the frames, escaped, with the sources in a column. */
void stack_text_write_frames(struct writer *out, const struct frame *const *frames, size_t count,
			     int indent);

/* The functions that the threads of the pool std::thread run, with commas between them. */
void stack_text_thread_functions(struct writer *out, const struct snapshot *snapshot);

/* Whether every block has a stack, so that no figure is an estimate. */
bool stack_text_is_exact(const struct snapshot *snapshot);

/* The error of an estimate: "3%", "<1%" or "exact". */
struct phrase stack_text_error(const struct snapshot *snapshot, int64_t value, int64_t error);

/* Why the snapshot cannot have stacks, or NULL if it can. */
const char *stack_text_absence(const struct snapshot *snapshot);

/* A heading, and a row for each of the lines, which were ranked by that figure. */
void stack_text_write_table(struct writer *out, const struct snapshot *snapshot,
			    enum stack_figure figure, const struct ranked_line *lines, size_t count,
			    struct text_style style);
