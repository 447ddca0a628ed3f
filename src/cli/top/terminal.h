/* The terminal, and text on it. Whatever a name holds, it stays text and stays on its line. */
#pragma once

#include <stdbool.h>

#include "base/text_table.h"

enum style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_FAINT,
	STYLE_BAR,
	STYLE_CURSOR,
	STYLE_GRAPH,
	STYLE_GOOD,
	STYLE_ALARM
};

/* Takes over the terminal, or tells the user why not. */
bool terminal_open(void);
void terminal_close(void);

/* Whether the terminal takes UTF-8. */
bool terminal_has_unicode(void);

/* Writes exactly `width` columns, or as many as the screen has left. */
void terminal_cell(int y, int x, int width, enum style style, const char *text);

/* The same, with a choice of how the text is aligned and cut. */
void terminal_fit(int y, int x, int width, enum text_fit fit, enum style style, const char *text);

/* Returns the column after the text. */
int terminal_print(int y, int x, enum style style, const char *format, ...) PRINTF_LIKE(4);

/* The columns that a text takes. */
int terminal_width(const char *text);
