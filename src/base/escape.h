/* Escapes names from the host program, which may hold any byte. */
#pragma once

#include "base/writer.h"

/* Copies a name of at most `limit` bytes, spelling each byte that is not UTF-8 as \xNN. */
void escape_utf8(struct writer *out, const char *name, size_t limit);

/* A quoted JSON string. */
void escape_json(struct writer *out, const char *name);

/* For a terminal: control characters are spelled out as well. */
void escape_terminal(struct writer *out, const char *name);

/* The same in exactly `columns` columns: padded with spaces, or cut and ended with ~. */
void escape_column(struct writer *out, const char *name, int columns);

/* The columns that escape_terminal's text takes. */
int escape_width(const char *name);
