/* Running text for an 80-column terminal. */
#pragma once

#include <stdint.h>

#include "base/writer.h"

enum { SCREEN_COLUMNS = 80, LABEL_COLUMNS = 10 };

/*
 * Writes a label and, beside it, the formatted text, broken at spaces. A word that is too long,
 * such as a path, stays whole so that it can be copied. `colour` is an SGR code, or NULL.
 */
void paragraph_write(struct writer *out, const char *colour, const char *label, const char *format,
		     ...) PRINTF_LIKE(4);

/* Switches to an SGR code, or back with "". Does nothing for NULL. */
void paragraph_colour(struct writer *out, const char *colour);

struct text_style {
	bool colour;
	bool all_rows;	       /* instead of the few that fit one screen */
	const char *headlines; /* the command's findings, as lines that follow the title; or NULL */
	size_t hidden_processes; /* of a tree, those that have no line of their own */
};
