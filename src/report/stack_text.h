/*
 * Call stacks in words. These use whatever names the snapshot has, and write module+0xOFFSET for
 * code that has none. They use no heap, and are safe in a signal handler.
 */
#pragma once

#include "base/human.h"
#include "report/paragraph.h"
#include "report/stack_ranking.h"

enum { STACK_LABEL_BYTES = 1024 };

/* The rows of TABLE_STACK_FRAMES that belong to a stack. There are none until it has names. */
const struct stack_frame_row *stack_text_frames(const struct snapshot *snapshot, int64_t stack_id,
						size_t *count);

/* These five write names as they are, so their text must be escaped for a terminal. */
void stack_text_frame_function(struct writer *out, const struct stack_frame_row *frame);
void stack_text_function(struct writer *out, const struct snapshot *snapshot,
			 const struct call_stack *stack);
/* "session.c:88", or nothing. */
void stack_text_source(struct writer *out, const char *file, int64_t line);
/* The function and its source: "session_open session.c:88". */
void stack_text_label(struct writer *out, const struct snapshot *snapshot,
		      const struct call_stack *stack);
/* The stack's pool; for std::thread, followed by the thread's function if that is known. */
void stack_text_pool(struct writer *out, const struct snapshot *snapshot,
		     const struct stack_row *row);

/* A label that is escaped, and short enough for a line of running text. */
void stack_text_short_label(struct writer *out, const struct snapshot *snapshot,
			    const struct call_stack *stack);

/* The function, its source and its caller, escaped and made to fill so many columns. */
void stack_text_write_label(struct writer *out, const struct snapshot *snapshot,
			    const struct stack_row *row, int columns);

/* The functions that the threads of the pool std::thread run, with commas between them. */
void stack_text_thread_functions(struct writer *out, const struct snapshot *snapshot);

/* The error of a stack's live bytes: "3%", "<1%" or "exact". */
struct phrase stack_text_error(const struct snapshot *snapshot, const struct stack_row *row);

/* Why the snapshot cannot have stacks, or NULL if it can. */
const char *stack_text_absence(const struct snapshot *snapshot);

/* A heading and a line for each of `rows`, which stack_ranking_fill has put in that order. */
void stack_text_write_table(struct writer *out, const struct snapshot *snapshot,
			    enum stack_order order, const void *const *rows, size_t count,
			    struct text_style style);
