/* The terminal, and text on it. Whatever a name holds, it stays text and stays on its line. */
#pragma once

#include <stdbool.h>

#include "base/compiler.h"

enum ink { INK_PLAIN, INK_STRONG, INK_FAINT, INK_BAR, INK_CURSOR, INK_GRAPH, INK_GOOD, INK_ALARM };

/* Takes over the terminal, or tells the user why not. */
bool pen_open(void);
void pen_close(void);

/* Whether the terminal takes UTF-8. */
bool pen_has_unicode(void);

/* Writes exactly `width` columns, or as many as the screen has left. */
void pen_cell(int y, int x, int width, enum ink ink, const char *text);

/* Returns the column after the text. */
int pen_print(int y, int x, enum ink ink, const char *format, ...) PRINTF_LIKE(4);

/* The columns that a text takes. */
int pen_width(const char *text);
